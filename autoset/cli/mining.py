"""Commands that mine a click log."""

from typing import Annotated

import typer

from autoset.cli.options import Assignments, ConfigFile, Dataset, parse

app = typer.Typer()

Logs = Annotated[
    list[str],
    typer.Argument(
        metavar="LOG...", help="Click logs, or a folder with a subfolder of images for each query."
    ),
]
Images = Annotated[
    str | None,
    typer.Option(metavar="SOURCE", help="A folder, tar or zip, glob of shards, base64 TSV or catalogue."),
]
Features = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Parquet of image_id and embedding, instead of the backbone."),
]
Work = Annotated[str | None, typer.Option(metavar="DIR", help="Where finished work is kept for later runs.")]


@app.command()
def build(
    context: typer.Context,
    log: Logs,
    out: Annotated[str, typer.Option(metavar="DIR", help="The dataset's folder.")],
    classes: Annotated[str | None, typer.Option(metavar="FILE", help="One name per line, or YAML.")] = None,
    images: Images = None,
    features: Features = None,
    marks: Annotated[
        str | None, typer.Option(metavar="FILE", help="Corrections saved from the report.")
    ] = None,
    work: Work = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Turn a click log and its images into a labelled dataset. Beam's options go after `--`."""
    from autoset.mining import build

    settings = parse(assignments)
    print(
        build.build(
            log,
            classes=classes,
            out=out,
            images=images,
            features=features,
            marks=marks,
            work=work,
            config=config,
            settings=settings,
            beam_options=context.obj or (),
        )
    )


@app.command()
def demo(
    out: Annotated[
        str, typer.Option(metavar="DIR", help="Where to put the log and the dataset.")
    ] = "autoset-demo",
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Draw a small catalogue and a noisy log, and clean it."""
    from autoset.mining.demo import run

    print(run.demo(out, config=config, settings=parse(assignments)))


@app.command()
def discover(
    context: typer.Context,
    log: Logs,
    out: Annotated[str, typer.Option(metavar="FILE", help="The class list to write. YAML keeps synonyms.")],
    images: Images = None,
    features: Features = None,
    under: Annotated[str | None, typer.Option(metavar="WORD", help="Propose only the kinds of this.")] = None,
    work: Work = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Propose visual classes from a log, as a class list for `build`."""
    from autoset.mining import discover

    settings = parse(assignments)
    found = discover.discover(
        log,
        out=out,
        images=images,
        features=features,
        under=under,
        work=work,
        config=config,
        settings=settings,
        beam_options=context.obj or (),
    )
    for proposal in found[:20]:
        print(f"{proposal.images:>9,}  {', '.join([proposal.name, *proposal.synonyms])}")
    print(f"Wrote {len(found):,} classes to {out}.")


@app.command()
def words(
    dataset: Dataset,
    word: Annotated[str, typer.Argument(metavar="WORD", help="A word or phrase, in the log or not.")],
    top: Annotated[int, typer.Option(min=1, help="How many to show.")] = 15,
) -> None:
    """Show the terms nearest to a word in the learned space."""
    from autoset.inspection import words

    print(f"{'cosine':>6}  {'images':>7}  term")
    for near in words.words(dataset, word, top=top):
        print(f"{near.similarity:6.2f}  {near.images:7,}  {near.term}  ({near.role})")
