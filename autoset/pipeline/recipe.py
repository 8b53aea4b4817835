"""The order of the stages. Beam has no loops, so a build is a few jobs with learning between them."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from autoset import storage
from autoset.arrays.hashing import digest
from autoset.config import Config
from autoset.config.backbone import BackboneConfig
from autoset.config.labels import SIGLIP
from autoset.dataset import places
from autoset.dataset.format import Question
from autoset.errors import UserError
from autoset.inputs.classes import ClassSpec
from autoset.inputs.tables.frames import Table
from autoset.labelling.noise.thresholds import cut_for, doubt_for
from autoset.models.backbones import hub, siglip
from autoset.models.backbones.backbone import is_tower, size_of
from autoset.pipeline.execution.job import Job, Shards, Step
from autoset.pipeline.execution.runner import Runner
from autoset.pipeline.sources import Given, Sources, Tables
from autoset.pipeline.stages import (
    ask,
    by_class,
    decide,
    dedup,
    embed,
    export,
    fit,
    ingest,
    read_log,
    score,
    second_opinion,
    select,
    split,
)
from autoset.pipeline.stages.embedded_shards import EmbeddedShards, Marks
from autoset.pipeline.stages.teacher import TeacherSettings
from autoset.workdir.folder import prepare_work
from autoset.workdir.stage import Stage

INGEST: list[Step] = [
    read_log.read_log,
    read_log.join_searches,
    read_log.count_people,
    ingest.list_images,
    ingest.read_features,
    ingest.join,
]
EMBED: list[Step] = [embed.embed, dedup.find_copies, dedup.group_copies, dedup.pool_clicks]
SCORE: list[Step] = [score.score_images, embed.embed_full_size, fit.sample]
DECIDE: list[Step] = [
    score.score_images,
    ask.ask,
    by_class.group_by_class,
    by_class.cap_and_link,
    split.place_families,
    decide.decide,
    export.export_images,
]


@dataclass(frozen=True)
class Learned:
    log: Stage[read_log.LogRead]
    plan: select.SamplingPlan
    source: EmbeddedShards
    sampled: Stage[embed.Count]
    fitted: Stage[fit.Fitted]


@dataclass(frozen=True)
class Outcome:
    decided: Stage[decide.Decided]
    cut: float
    questions: Sequence[Question]
    notes: dict[str, str]
    """To keep with the dataset's places."""


@dataclass(frozen=True)
class Recipe:
    """Each public method is a job, with what the launcher then learns. The others are the jobs' scripts."""

    work: str
    sources: Sources
    specs: Sequence[ClassSpec]
    marks: Marks
    config: Config
    answers: Marks = ()
    """The marks that are about words."""

    def __post_init__(self) -> None:
        if (teacher := self.config.labels.second_opinion) and teacher != SIGLIP:
            siglip.backbone(teacher)  # A wrong model is reported before the long stages, not after them.
        if self.specs and self.config.precision and not self.can_estimate:
            raise UserError(
                "The paper's rule, or a tower without its build.yaml, cannot aim for a precision. "
                "Set min_confidence."
            )

    @classmethod
    @contextmanager
    def without_classes(
        cls,
        log: Tables,
        source: Table | None,
        features: Table | None,
        work: storage.AnyPath | None,
        config: Config,
        beam_options: Sequence[str] = (),
    ) -> Iterator[tuple[Recipe, Runner]]:
        """For reading a log without building a dataset. Without `work`, nothing is kept afterwards."""
        with tempfile.TemporaryDirectory(prefix="autoset-") as scratch:
            run = Runner(
                storage.absolute(work or scratch), beam_options, Given.paths_in(log, source, features)
            )
            prepare_work(run.work)
            yield cls(run.work, Given.of(log, source, features).plan(run.work, config), [], [], config), run

    def read(self, run: Runner) -> tuple[Stage[read_log.LogRead], Stage[ingest.Joined]]:
        names, sources = read_log.event_columns(self.sources.log), self.sources
        needed: dict[Step, object] = {
            read_log.join_searches: "search" in names,
            read_log.count_people: "person" in names,
            ingest.list_images: sources.images,
            ingest.read_features: sources.features,
        }
        # Even an idle stage costs Beam some time.
        return run.job("ingest", [step for step in INGEST if needed.get(step, True)], self._ingest)

    def learn(self, run: Runner, under: str | None = None) -> Learned:
        """Without classes, the images clicked `under` a word take the place of their candidates."""
        config, labels, specs = self.config, self.config.labels, self._named()
        if not self.sources.features:
            size_of(config.backbone)  # A model that cannot be used is refused before the long stages.
            run.engine.require_model(config.backbone.model)
        sought, (log, joined) = [ClassSpec(name=under)] if under else specs, self.read(run)
        planned = run.on_launcher(
            select.plan_sampling, joined, sought, labels.explore, labels.sample, config.text_model
        )
        plan, text_model = select.SamplingPlan(planned), planned.total.text_model
        source, sampled = run.job(
            "embed", [*EMBED, fit.sample], partial(self._sample, joined, plan, self._first_look())
        )
        settings, marks = (text_model, config.network, labels), self._marks(source)
        fitted = run.on_launcher(
            fit.fit,
            sampled,
            plan,
            specs,
            marks,
            self.answers,
            settings,
            config.rare_below,
            hub.revision(text_model),
            self._teacher(),
        )
        return Learned(log, plan, source, sampled, fitted)

    def look_again(self, run: Runner, learned: Learned) -> tuple[EmbeddedShards, score.Models]:
        """Embed what the learned queries lead to, look closer at the doubtful, and fit the last models."""
        source, fitted, labels = learned.source, learned.fitted, self.config.labels
        first, has_more_to_see = self._first_look(), self.first_size < self.config.backbone.size
        more = first if first and fit.finds_more(source.joined, source.embedded, fitted) else None
        closer = (
            self._embedder(self.config.backbone)
            if first and has_more_to_see and labels.rule == "judge"
            else None
        )
        source, sampled = run.job("score", EMBED + SCORE, partial(self._look_again, learned, more, closer))
        if labels.rule == "paper":
            return source, score.Models(fitted, fitted)
        ruled = run.on_launcher(fit.refit, sampled, fitted) if source.full_size else fitted
        arguments = sampled, fitted, ruled, self._named(), self._marks(source), labels, self._teacher()
        consulted = run.on_launcher(second_opinion.fit_opinion, *arguments)
        several = run.on_launcher(second_opinion.fit_several, ruled) if self.config.multi_label else None
        return source, score.Models(fitted, ruled, consulted if consulted.total.is_needed else None, several)

    def decide(
        self,
        run: Runner,
        source: EmbeddedShards,
        models: score.Models,
        names: Sequence[str],
        target: export.Target,
    ) -> Outcome:
        """`names` are those of all concepts, as they may be shown."""
        return run.job("decide", DECIDE, partial(self._decide, source, models, names, target))

    def _ingest(self, job: Job) -> tuple[Stage[read_log.LogRead], Stage[ingest.Joined]]:
        sources, count = self.sources, ingest.count_shards(self.sources)
        names, shards, listing, given = read_log.event_columns(sources.log), range(count), None, None
        last: Stage[Any]
        last = log = job.map(read_log.read_log, sources.log, names, count)
        read_log.require_clicks(sources.log, log.total)
        if "search" in names:
            last = job.map(read_log.join_searches, shards, log, names, count)
        if "person" in names:
            last = job.map(read_log.count_people, shards, last, log, names, count)
        touched = tuple(sorted(set(log.total.touched)))
        if sources.images:
            listing = job.map(
                ingest.list_images, sources.images, self.config.images, self.work, touched, count
            )
        if sources.features:
            given = job.map(ingest.read_features, sources.features, touched, count)
        joined = job.map(ingest.join, shards, read_log.Log(log, last, names), listing, given)
        ingest.require_matches(joined, listing, given)
        return log, joined

    def _embed(
        self,
        joined: Stage[ingest.Joined],
        plan: select.SamplingPlan,
        embedder: embed.Embedder | None,
        fitted: Stage[fit.Fitted] | None,
        job: Job,
    ) -> EmbeddedShards:
        shards, marked, limits = Shards(joined), [mark[0] for mark in self.marks], self.config.images
        counted = Shards(joined, plan.planned.total.images if embedder else None)
        embedded = job.map(embed.embed, counted, joined, plan, embedder, fitted, marked, limits)
        embed.require_readable(embedded.total)
        links = job.map(dedup.find_copies, shards, embedded, limits if embedder else None)
        grouped = job.once(dedup.group_copies, links, marked)
        return EmbeddedShards(joined, embedded, grouped, job.map(dedup.pool_clicks, shards, joined, grouped))

    def _sample(
        self,
        joined: Stage[ingest.Joined],
        plan: select.SamplingPlan,
        embedder: embed.Embedder | None,
        job: Job,
    ) -> tuple[EmbeddedShards, Stage[embed.Count]]:
        source = self._embed(joined, plan, embedder, None, job)
        return source, job.map(fit.sample, Shards(joined), source)

    def _score(self, source: EmbeddedShards, models: score.Models, job: Job) -> Stage[score.Scored]:
        pictures = Shards(source.joined, source.embedded.total.images - source.grouped.total.copies)
        return job.map(score.score_images, pictures, source, models, self._marks(source))

    def _look_again(
        self, learned: Learned, more: embed.Embedder | None, closer: embed.Embedder | None, job: Job
    ) -> tuple[EmbeddedShards, Stage[embed.Count]]:
        source, fitted = learned.source, learned.fitted
        if more:
            source = self._embed(source.joined, learned.plan, more, fitted, job)
        if closer:
            scored = self._score(source, score.Models(fitted, fitted), job)
            margin, doubtful = doubt_for(self.config.labels.doubt, scored.total.histogram)
            if doubtful:
                full_size = job.map(
                    embed.embed_full_size, Shards(scored, doubtful), source.embedded, scored, margin, closer
                )
                source = replace(source, full_size=full_size)
                return source, job.map(fit.sample, Shards(scored), source)
        return source, learned.sampled

    def _decide(
        self,
        source: EmbeddedShards,
        models: score.Models,
        names: Sequence[str],
        target: export.Target,
        job: Job,
    ) -> Outcome:
        config, scored = self.config, self._score(source, models, job)
        cut = cut_for(config.precision, scored.total.histogram) if config.precision else config.min_confidence
        asked = job.once(
            ask.ask, source, scored, models.learned, self._named(), self.answers, cut, config.rare_below
        )
        caps = {n: most for n, spec in enumerate(self.specs) if (most := spec.cap or config.cap)}
        candidates = job.map(by_class.group_by_class, shards := Shards(scored), source.embedded, scored, cut)
        linked = job.map(by_class.cap_and_link, shards, candidates, scored, caps)
        exports, shares = (
            config.export_images and bool(self.sources.images),
            places.Shares(config.test_share, config.val_share),
        )
        policy = decide.Policy(names, len(self.specs), cut, shares, exports, self.work, config.images)
        notes = split.notes(target.out, digest(repr((linked, policy)).encode()))
        placed = job.once(
            split.place_families, linked, source.grouped, split.Memory(notes["memory"], target.out)
        )
        decided = job.map(decide.decide, shards, source, scored, linked, placed, policy)
        if exports and (kept := sum(decided.total.kept)):
            job.map(export.export_images, Shards(decided, kept), decided, target, config.images)
        return Outcome(decided, cut, asked.total.questions, notes)

    def _marks(self, source: EmbeddedShards) -> Marks:
        """A mark on a copy is one on its original."""
        originals = dict(source.grouped.total.marked)
        return [(originals.get(image_id, image_id), label, right) for image_id, label, right in self.marks]

    def _named(self) -> list[ClassSpec]:
        """The classes with the kinds that the user has confirmed, and without caps: those teach nothing."""
        kinds: list[list[str]] = [[] for _ in self.specs]
        for term, label, is_kind in self.answers:
            kinds[label] += [term] * is_kind
        return [
            spec.model_copy(update={"cap": None, "synonyms": (*spec.synonyms, *more)})
            for spec, more in zip(self.specs, kinds, strict=True)
        ]

    @property
    def first_size(self) -> int:
        """Some models know one size only."""
        full = self.config.backbone
        first = full.model_copy(update={"size": min(self.config.labels.first_look or full.size, full.size)})
        return first.size if self.sources.features or size_of(first) == first.size else full.size

    @property
    def can_estimate(self) -> bool:
        """The paper's cosines are no probabilities, and a tower is too sure of itself at full weight."""
        by_tower = not self.sources.features and is_tower(self.config.backbone.model)
        return self.config.labels.rule == "judge" and not (by_tower and self.config.labels.visual_weight == 1)

    def _teacher(self) -> TeacherSettings | None:
        config = self.config
        if not (config.labels.second_opinion and self.sources.images):
            return None
        return TeacherSettings(config.labels.second_opinion, config.backbone.dtype, self.work, config.images)

    def _first_look(self) -> embed.Embedder | None:
        backbone = self.config.backbone.model_copy(update={"size": self.first_size})
        return None if self.sources.features else self._embedder(backbone)

    def _embedder(self, backbone: BackboneConfig) -> embed.Embedder:
        return embed.Embedder.of(self.work, backbone, self.config.images)
