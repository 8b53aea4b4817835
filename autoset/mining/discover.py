"""`autoset discover`: the visual classes that a log holds."""

from collections.abc import Sequence
from typing import NamedTuple

from autoset import storage
from autoset.config import ConfigSource, Settings, load
from autoset.errors import UserError
from autoset.inputs import classes
from autoset.inputs.classes import ClassSpec
from autoset.inputs.tables.frames import Table
from autoset.pipeline.recipe import Learned, Recipe
from autoset.pipeline.sources import Tables
from autoset.pipeline.stages import fit

_FEWEST_IMAGES = 5
_MOSTLY = 0.4
"""The share of a kind's images that are clicked under the word. Stray clicks reach far less."""


class Proposal(NamedTuple):
    name: str
    synonyms: tuple[str, ...]
    images: int
    """About how many of the log's images are of this class."""


def discover(
    log: Tables,
    *,
    out: storage.AnyPath | None = None,
    images: Table | None = None,
    features: Table | None = None,
    under: str | None = None,
    work: storage.AnyPath | None = None,
    config: ConfigSource = None,
    settings: Settings = None,
    beam_options: Sequence[str] = (),
) -> list[Proposal]:
    """Propose classes, largest first, and write them to the class list `out` if it is given.

    With `under`, only the kinds of that thing are proposed. The other arguments are as for `build`.
    Without `work`, nothing is kept for later runs.
    """
    resolved = load(config, {**(settings or {}), "labels.rule": "judge", "labels.form_queries": True})
    if out and storage.exists(storage.absolute(out)):
        raise UserError(f"{out} exists, and may hold your edits. Remove it, or choose another --out.")
    if under is not None:
        classes.read([under])
    with Recipe.without_classes(log, images, features, work, resolved, beam_options) as (recipe, runner):
        proposals = _propose(recipe.learn(runner, under), under)
    if not proposals:
        sought = f"kinds of {under!r}" if under else "classes"
        raise UserError(f"Found no {sought}: too few images under any one term look alike.")
    if out:
        specs = [ClassSpec(name=proposal.name, synonyms=proposal.synonyms) for proposal in proposals]
        notes = {
            p.name: f"about {p.images:,} images" + "".join(f"; {s}" for s in p.synonyms) for p in proposals
        }
        classes.write(out, specs, notes)
    return proposals


def _propose(learned: Learned, under: str | None) -> list[Proposal]:
    posteriors, (pictures, clicks) = fit.label_model(learned.fitted).posteriors, fit.gather(learned.sampled)
    weights = 1 / learned.plan.rates(clicks, len(pictures))
    sizes, wanted = posteriors.T @ weights, posteriors.sum(axis=0) >= _FEWEST_IMAGES
    if under:
        mentions = learned.plan.names().clicked_class(clicks, len(pictures)) >= 0
        wanted &= posteriors.T @ (weights * mentions) >= _MOSTLY * sizes
    proposals = [
        Proposal(terms[0], tuple(terms[1:]), round(sizes[concept]))
        for concept, terms in enumerate(fit.shareable_terms(learned.fitted))
        if wanted[concept] and terms
    ]
    return sorted(proposals, key=lambda proposal: (-proposal.images, proposal.name))
