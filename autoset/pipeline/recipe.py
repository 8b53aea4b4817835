"""The order of the stages. Beam has no loops, so a build is a short sequence of jobs."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from autoset import storage
from autoset.config import Config
from autoset.config.backbone import BackboneConfig
from autoset.config.labels import SIGLIP
from autoset.errors import UserError
from autoset.inputs.classes import ClassSpec
from autoset.inputs.tables.frames import Table
from autoset.labelling.noise.thresholds import cut_for, doubt_for
from autoset.models.backbones import hub, siglip
from autoset.models.backbones.backbone import is_tower
from autoset.pipeline.execution.runner import Runner, Shards
from autoset.pipeline.sources import Given, Sources, Tables
from autoset.pipeline.stages import (
    cap,
    decide,
    dedup,
    embed,
    fit,
    ingest,
    read_log,
    score,
    second_opinion,
    select,
)
from autoset.pipeline.stages.embedded_shards import EmbeddedShards, Marks
from autoset.pipeline.stages.teacher import TeacherSettings
from autoset.workdir.folder import prepare_work
from autoset.workdir.stage import Stage


@dataclass(frozen=True)
class Learned:
    log: Stage[read_log.LogRead]
    plan: select.SamplingPlan
    source: EmbeddedShards
    sampled: Stage[embed.Count]
    fitted: Stage[fit.Fitted]
    marks: Marks
    text_model: str


@dataclass(frozen=True)
class Predicted:
    scored: Stage[score.Scored]
    looked_again: int = 0
    asked: int = 0
    """Images shown to the vision-language model."""


@dataclass(frozen=True)
class Recipe:
    runner: Runner
    sources: Sources
    specs: Sequence[ClassSpec]
    marks: Marks
    config: Config

    def __post_init__(self) -> None:
        if (teacher := self.config.labels.second_opinion) and teacher != SIGLIP:
            siglip.backbone(teacher)  # A wrong model is reported before the long stages, not after them.
        if self.specs and self.config.precision and not self.can_estimate:
            raise UserError(
                "The paper's rule, or a tower as backbone, cannot aim for a precision. Set min_confidence."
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
    ) -> Iterator[Recipe]:
        """For reading a log without building a dataset. Without `work`, nothing is kept afterwards."""
        with tempfile.TemporaryDirectory(prefix="autoset-") as scratch:
            given = Given.of(log, source, features)
            runner = Runner(storage.absolute(work or scratch), beam_options, given.paths)
            prepare_work(runner.work)
            yield cls(runner, given.plan(runner.work, config), [], [], config)

    def read(self) -> tuple[Stage[read_log.LogRead], Stage[ingest.Joined]]:
        run, sources, count = self.runner, self.sources, ingest.count_shards(self.sources.log)
        names, shards, listing, given = read_log.event_columns(sources.log), range(count), None, None
        last: Stage[Any]
        last = log = run.map(read_log.read_log, sources.log, names, count)
        read_log.require_clicks(sources.log, log.total)
        if "search" in names:
            last = run.map(read_log.join_searches, shards, log, names, count)
        if "person" in names:
            last = run.map(read_log.count_people, shards, last, log, names, count)
        touched = tuple(sorted(set(log.total.touched)))
        if sources.images:
            listing = run.map(
                ingest.list_images, sources.images, self.config.images, run.work, touched, count
            )
        if sources.features:
            given = run.map(ingest.read_features, sources.features, touched, count)
        joined = run.map(ingest.join, shards, read_log.Log(log, last, names), listing, given)
        ingest.require_matches(joined, listing, given)
        return log, joined

    def learn(self, under: str | None = None) -> Learned:
        """Without classes, the images clicked `under` a word take the place of their candidates."""
        run, config, labels = self.runner, self.config, self.config.labels
        sought = [ClassSpec(name=under)] if under else self._named()
        log, joined = self.read()
        plan = select.SamplingPlan(
            run.on_launcher(
                select.plan_sampling, joined, sought, labels.explore, labels.sample, config.text_model
            )
        )
        source, marks = self._embed(joined, plan, None)
        sampled = run.map(fit.sample, Shards(joined), source)
        text_model = plan.planned.total.text_model
        settings, revision = (text_model, config.network, labels), hub.revision(text_model)
        fitted = run.on_launcher(
            fit.fit,
            sampled,
            plan,
            self._named(),
            marks,
            settings,
            config.rare_below,
            revision,
            self._teacher(),
        )
        if self.specs and not self.sources.features and fit.finds_more(joined, source.embedded, fitted):
            source, marks = self._embed(joined, plan, fitted)
        return Learned(log, plan, source, sampled, fitted, marks, text_model)

    def predict(self, learned: Learned) -> Predicted:
        """Score every picture, and again if a second look or a second opinion has anything to add."""
        run, source, labels = self.runner, learned.source, self.config.labels
        sampled, fitted, ruled, marks = learned.sampled, learned.fitted, learned.fitted, learned.marks
        pictures = Shards(source.joined, source.embedded.total.images - source.grouped.total.copies)
        scored = run.map(score.score_images, pictures, source, fitted, ruled, None, marks)
        if labels.rule == "paper":
            return Predicted(scored)
        margin, doubtful = doubt_for(labels.doubt, scored.total.histogram)
        if doubtful and not self.sources.features and self.first_size < self.config.backbone.size:
            embedder, shards = self._embedder(self.config.backbone), Shards(scored, doubtful)
            full_size = run.map(embed.embed_full_size, shards, source.embedded, scored, margin, embedder)
            source = replace(source, full_size=full_size)
            sampled = run.map(fit.sample, Shards(scored), source)
            ruled = run.on_launcher(fit.refit, sampled, fitted)
        consulted = run.on_launcher(
            second_opinion.fit_opinion, sampled, fitted, ruled, self._named(), marks, labels, self._teacher()
        )
        if source.full_size or consulted.total.is_needed:
            opinion = consulted if consulted.total.is_needed else None
            scored = run.map(score.score_images, pictures, source, fitted, ruled, opinion, marks)
        return Predicted(
            scored, source.full_size.total.images if source.full_size else 0, consulted.total.asked
        )

    def cut(
        self, learned: Learned, scored: Stage[score.Scored], names: Sequence[str]
    ) -> tuple[Stage[decide.Decided], float]:
        """Cut, cap and split. Returns the decisions and the cut."""
        run, config, shards, capped = self.runner, self.config, Shards(scored), None
        cut = cut_for(config.precision, scored.total.histogram) if config.precision else config.min_confidence
        if caps := {n: most for n, spec in enumerate(self.specs) if (most := spec.cap or config.cap)}:
            candidates = run.map(cap.group_by_class, shards, learned.source.embedded, scored, cut, caps)
            capped = run.map(cap.apply_cap, shards, candidates, caps)
        export, shares = (
            config.export_images and bool(self.sources.images),
            (config.val_share, config.test_share),
        )
        policy = decide.Policy(names, len(self.specs), cut, *shares, export, run.work, config.images)
        return run.map(decide.decide, shards, learned.source, scored, capped, policy), cut

    def _embed(
        self, joined: Stage[ingest.Joined], plan: select.SamplingPlan, fitted: Stage[fit.Fitted] | None
    ) -> tuple[EmbeddedShards, Marks]:
        run, shards, marked = self.runner, Shards(joined), [mark[0] for mark in self.marks]
        first = self.config.backbone.model_copy(update={"size": self.first_size})
        embedder = None if self.sources.features else self._embedder(first)
        counted = Shards(joined, plan.planned.total.images if embedder else None)
        embedded = run.map(embed.embed, counted, joined, plan, embedder, fitted, marked)
        embed.require_readable(embedded.total)
        links = run.map(dedup.find_copies, shards, embedded, embedder is None)
        grouped = run.on_launcher(dedup.group_copies, links, marked)
        pooled, originals = run.map(dedup.pool_clicks, shards, joined, grouped), dict(grouped.total.marked)
        marks = [(originals.get(image_id, image_id), label, right) for image_id, label, right in self.marks]
        return EmbeddedShards(joined, embedded, grouped, pooled), marks

    def _named(self) -> list[ClassSpec]:
        """The classes without what only later stages read, so that a new cap learns nothing again."""
        return [spec.model_copy(update={"cap": None}) for spec in self.specs]

    @property
    def first_size(self) -> int:
        return min(self.config.labels.first_look or self.config.backbone.size, self.config.backbone.size)

    @property
    def can_estimate(self) -> bool:
        """The paper's cosines are no probabilities, and a tower has learned the clicks that it judges."""
        by_tower = not self.sources.features and is_tower(self.config.backbone.model)
        return self.config.labels.rule == "judge" and not by_tower

    def _teacher(self) -> TeacherSettings | None:
        config = self.config
        if not (config.labels.second_opinion and self.sources.images):
            return None
        return TeacherSettings(
            config.labels.second_opinion, config.backbone.dtype, self.runner.work, config.images
        )

    def _embedder(self, backbone: BackboneConfig) -> embed.Embedder:
        return embed.Embedder.of(self.runner.work, backbone, self.config.images)
