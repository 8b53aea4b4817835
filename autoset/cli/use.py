"""Commands that measure, search and export a built dataset."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from autoset.cli.options import Assignments, ConfigFile, Dataset, parse
from autoset.cli.printing import print_csv

app = typer.Typer()


@app.command()
def evaluate(
    dataset: Dataset,
    test: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE", help="<class>/<image> photos. May be repeated.")
    ] = None,
    truth: Annotated[str | None, typer.Option(metavar="FILE", help="A table of image_id and label.")] = None,
    marks: Annotated[str | None, typer.Option(metavar="FILE", help="Marks of the report's audit.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
) -> None:
    """Measure accuracy, diversity and generalisation, and whether cleaning helped."""
    from autoset.evaluation import measuring

    result = measuring.evaluate(dataset, test=test, truth=truth, marks=marks)
    print(json.dumps(asdict(result), indent=2) if as_json else result)


@app.command()
def search(
    dataset: Dataset,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="Any words, typos included.")],
    top: Annotated[int, typer.Option(min=1, help="How many to show.")] = 20,
    dropped: Annotated[bool, typer.Option("--dropped", help="Search dropped images too.")] = False,
) -> None:
    """Find images by free text. Prints cosine, ID, label and file, with tabs between them."""
    from autoset.inspection import search

    for hit in search.search(dataset, text, top=top, dropped=dropped):
        print(f"{hit.similarity:.3f}", hit.image_id, hit.label or "(dropped)", hit.path or "", sep="\t")


@app.command()
def rank(
    dataset: Dataset,
    pairs: Annotated[
        str, typer.Argument(metavar="PAIRS", help="Query, image ID, and Excellent, Good or Bad.")
    ],
    images: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="The pairs' images. Default: those of the log.")
    ] = None,
    scores: Annotated[bool, typer.Option("--scores", help="Print each pair's score as CSV.")] = False,
) -> None:
    """Score query and image pairs, and print DCG@25 beside random and perfect order."""
    from autoset import progress
    from autoset.inspection import search

    ranking = search.rank(dataset, pairs, images=images)
    if scores or not ranking.dcg:
        print_csv(ranking.pairs)
        progress.console.print(str(ranking))
    else:
        print(ranking)


@app.command()
def export(
    dataset: Annotated[
        str, typer.Argument(metavar="DIR", help="A built dataset, or for onnx a trained run.")
    ],
    format: Annotated[
        str, typer.Option(metavar="NAME", help="imagefolder, webdataset, parquet, xlsa17 or onnx.")
    ],
    out: Annotated[str, typer.Option(metavar="PATH", help="A new or empty folder.")],
    unseen: Annotated[
        str | None, typer.Option(metavar="FILE", help="For xlsa17: the unseen classes. Default: a fifth.")
    ] = None,
    semantics: Annotated[
        str | None, typer.Option(metavar="FILE|names", help="For xlsa17: attributes or descriptions.")
    ] = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Write a dataset's kept images, or a run's model, in the layout of another tool."""
    from autoset import exports

    settings = parse(assignments)
    print(
        exports.export(
            dataset, format, out, unseen=unseen, semantics=semantics, config=config, settings=settings
        )
    )
