"""The order of the stages. Beam has no loops, so a build is a short sequence of jobs."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from autoset import storage
from autoset.config import Config
from autoset.config.backbone import BackboneConfig
from autoset.errors import UserError
from autoset.inputs.classes import ClassSpec
from autoset.labelling.confidence import cut_for, doubt_for
from autoset.labelling.judge import Judge
from autoset.models import hub, siglip
from autoset.models.backbone import is_tower
from autoset.pipeline import caps, consult, ingest, learn, merge, records, store
from autoset.pipeline.choose import Choice, survey
from autoset.pipeline.decide import Policy, decide
from autoset.pipeline.embed import Look, embed, look_again
from autoset.pipeline.filter import filter_images
from autoset.pipeline.pictures import Marks, Pictures
from autoset.pipeline.runner import Runner
from autoset.pipeline.sources import Sources
from autoset.pipeline.stage import Stage
from autoset.pipeline.work import prepare_work


@dataclass(frozen=True)
class Learned:
    log: Stage
    choice: Choice
    source: Pictures
    sampled: Stage
    model: Stage
    marks: Marks

    @property
    def judge(self) -> Judge:
        return records.load(self.model.path(0, "rule.npz"))["rule"]

    def queries(self, rare_below: int) -> list[list[str]]:
        """The terms of each concept that are common enough to share."""
        terms, concepts, counts = self.model.read(0, "terms").to_pydict().values()
        queries: list[list[str]] = [[] for _ in range(max(concepts, default=-1) + 1)]
        for term, concept, count in zip(terms, concepts, counts, strict=True):
            if count >= rare_below:
                queries[concept].append(term)
        return queries


@dataclass(frozen=True)
class Recipe:
    runner: Runner
    sources: Sources
    specs: Sequence[ClassSpec]
    marks: Marks
    config: Config

    def __post_init__(self) -> None:
        _ = self.second_opinion  # A wrong model is reported before the long stages, not after them.
        if self.specs and self.config.precision and not self.can_estimate:
            raise UserError(
                "The paper's rule, or a tower as backbone, cannot aim for a precision. Set min_confidence."
            )

    @classmethod
    @contextmanager
    def without_classes(
        cls,
        log: storage.AnyPath | Sequence[storage.AnyPath],
        source: storage.AnyPath | None,
        features: storage.AnyPath | None,
        work: storage.AnyPath | None,
        config: Config,
        beam_options: Sequence[str] = (),
    ) -> Iterator[Recipe]:
        """For reading a log without building a dataset. Without `work`, nothing is kept afterwards."""
        with tempfile.TemporaryDirectory(prefix="autoset-") as scratch:
            paths = storage.several([*storage.several(log), source, features])
            runner = Runner(storage.absolute(work or scratch), beam_options, paths)
            sources = Sources.plan(log, source, features, config)
            prepare_work(runner.work)
            yield cls(runner, sources, [], [], config)

    def learn(self, under: str | None = None) -> Learned:
        """Ingest, embed, merge copies, and learn the network and the queries.

        Without classes, the images clicked `under` a word take the place of their candidates.
        """
        run, labels = self.runner, self.config.labels
        log, joined = self.ingest()
        sought = [ClassSpec(name=under)] if under else self._named()
        choice = Choice(run.here(survey, joined, sought, labels.explore, labels.sample))
        source, marks = self._embed(joined, choice, None)
        sampled = self._sample(source)
        if sampled.total("images") < 2:
            raise UserError("Fewer than two distinct images are left to learn from. Check the class names.")
        settings = self.config.text_model, self.config.network, labels
        model = run.here(
            learn.learn, sampled, choice, self._named(), marks, settings, hub.revision(self.config.text_model)
        )
        if self.specs and not self.sources.features and learn.finds_more(joined, source.embedded, model):
            source, marks = self._embed(joined, choice, model)
        return Learned(log, choice, source, sampled, model, marks)

    def filter(self, learned: Learned) -> tuple[Stage, Stage | None]:
        """Judge every picture, look again at the doubtful ones, and judge again. Returns both results."""
        source, shards, labels = learned.source, range(len(learned.source.joined)), self.config.labels
        count = source.embedded.total("embedded") - source.grouped.total("copies")

        def judge(source: Pictures, rule: Stage) -> Stage:
            return self.runner.map(
                filter_images, shards, source, learned.model, rule, learned.marks, total=count
            )

        filtered = judge(source, learned.model)
        margin, doubtful = doubt_for(labels.doubt, filtered.total("histogram"))
        if (
            not doubtful
            or self.sources.features
            or labels.rule == "paper"
            or self.first_size == self.config.backbone.size
        ):
            return filtered, None
        closer = self.runner.map(
            look_again,
            shards,
            source.embedded,
            filtered,
            margin,
            self._look(self.config.backbone),
            total=doubtful,
        )
        source = replace(source, closer=closer)
        return judge(source, self.runner.here(learn.learn_again, self._sample(source), learned.model)), closer

    def consult(self, learned: Learned, filtered: Stage) -> Stage:
        """The verdicts after the second opinion, if one is asked for."""
        if not self.second_opinion:
            return filtered
        margin, doubtful = doubt_for(self.config.labels.doubt, filtered.total("histogram"))
        if not doubtful:
            return filtered
        run, shards, look = self.runner, range(len(filtered)), self._look(self.second_opinion)
        named = run.here(consult.read_names, [spec.name for spec in self.specs], look, learned.model)
        embedded, total = learned.source.embedded, doubtful + named.total("examples")
        consulted = run.map(consult.consult, shards, embedded, filtered, named, margin, look, total=total)
        weighed = run.here(consult.weigh, consulted, len(self.specs))
        return run.map(consult.revise, shards, filtered, consulted, weighed)

    def decide(self, learned: Learned, filtered: Stage, names: Sequence[str]) -> tuple[Stage, float]:
        """Cut, cap and split. Returns the decisions and the cut."""
        config, shards, trimmed = self.config, range(len(filtered)), None
        cut = (
            cut_for(config.precision, filtered.total("histogram"))
            if config.precision
            else config.min_confidence
        )
        if limits := {n: cap for n, spec in enumerate(self.specs) if (cap := spec.cap or config.cap)}:
            offered = self.runner.map(caps.offer, shards, learned.source.embedded, filtered, cut, limits)
            trimmed = self.runner.map(caps.trim, shards, offered, limits)
        export = config.export_images and bool(self.sources.images)
        policy = Policy(
            names,
            len(self.specs),
            cut,
            config.val_share,
            config.test_share,
            export,
            self.runner.work,
            config.images,
        )
        return self.runner.map(decide, shards, learned.source, filtered, trimmed, policy), cut

    def ingest(self) -> tuple[Stage, Stage]:
        run, sources, shards = self.runner, self.sources, ingest.count_shards(self.sources.log)
        log = run.map(ingest.read_log, sources.log, shards)
        listing = (
            run.map(ingest.list_images, sources.images, self.config.images, run.work, shards)
            if sources.images
            else None
        )
        given = run.map(ingest.read_features, sources.features, shards) if sources.features else None
        joined = run.map(ingest.join, range(shards), log, listing, given)
        if not joined.total("images"):
            raise UserError("The log has no readable rows.")
        if not joined.total("found"):
            sides = {"the log": joined, "the images": listing, "the features": given}
            shown = "".join(
                f"\n  {name}: {_examples(stage, 'examples')}" for name, stage in sides.items() if stage
            )
            raise UserError(
                f"No ID in the log matches an image. An ID is the image's path inside --images.{shown}"
            )
        return log, joined

    def _embed(self, joined: Stage, choice: Choice, model: Stage | None) -> tuple[Pictures, Marks]:
        run, shards, marked = self.runner, range(len(joined)), [mark[0] for mark in self.marks]
        first = self.config.backbone.model_copy(update={"size": self.first_size})
        look = None if self.sources.features else self._look(first)
        embedded = run.map(
            embed,
            shards,
            joined,
            choice,
            look,
            model,
            marked,
            total=choice.surveyed.total("images") if look else None,
        )
        if not embedded.total("embedded") and (reasons := embedded.total("unreadable")):
            counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())
            image_id, detail = _examples(embedded, "example")[0].values()
            raise UserError(
                f"No image could be read ({counts}). For {image_id!r}: {detail}. "
                "Check --images, or without it the paths or URLs in the log."
            )
        grouped = run.here(
            merge.group_copies, run.map(merge.find_copies, shards, embedded, look is None), marked
        )
        originals = next(grouped.receipts())["marked"]
        marks = [(originals.get(image_id, image_id), label, right) for image_id, label, right in self.marks]
        return Pictures(joined, embedded, grouped, run.map(merge.pool_clicks, shards, joined, grouped)), marks

    def _sample(self, source: Pictures) -> Stage:
        return self.runner.map(learn.sample, range(len(source.joined)), source)

    def _named(self) -> list[ClassSpec]:
        """The classes without what only later stages read, so that a new cap learns nothing again."""
        return [spec.model_copy(update={"cap": None, "description": None}) for spec in self.specs]

    @property
    def first_size(self) -> int:
        return min(self.config.labels.first_look or self.config.backbone.size, self.config.backbone.size)

    @property
    def can_estimate(self) -> bool:
        """The paper's cosines are no probabilities, and a tower has learned the clicks that it judges."""
        by_tower = not self.sources.features and is_tower(self.config.backbone.model)
        return self.config.labels.rule == "judge" and not by_tower

    @cached_property
    def second_opinion(self) -> BackboneConfig | None:
        labels = self.config.labels
        if not (labels.second_opinion and labels.rule == "judge" and self.specs and self.sources.images):
            return None
        # int8 is for DINOv2 alone.
        dtype = "float32" if self.config.backbone.dtype == "int8" else self.config.backbone.dtype
        return siglip.backbone(labels.second_opinion).model_copy(update={"dtype": dtype})

    def _look(self, backbone: BackboneConfig) -> Look:
        return Look(self.runner.work, backbone, self.config.images, store.variant(backbone))


def _examples(stage: Stage, key: str) -> list[Any]:
    return [example for receipt in stage.receipts() for example in receipt[key]][:3]
