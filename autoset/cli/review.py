"""Commands that look into a built dataset's decisions."""

from typing import Annotated

import typer

from autoset.cli.options import Dataset

app = typer.Typer()


@app.command()
def explain(
    dataset: Dataset,
    image_id: Annotated[str, typer.Argument(metavar="IMAGE_ID", help="As in the log or report, or a file.")],
    neighbours: Annotated[int, typer.Option(metavar="N", min=0, help="How many similar images to show.")] = 8,
) -> None:
    """Tell why an image was kept or dropped: its clicks, scores, neighbours and copies."""
    from autoset.inspection import explain

    print(explain.explain(dataset, image_id, neighbours=neighbours))


@app.command()
def thumbnails(
    dataset: Dataset,
    classes: Annotated[
        list[str] | None, typer.Argument(metavar="[CLASS]...", help="By default, all.")
    ] = None,
) -> None:
    """Make the thumbnails that a large build left out of its report."""
    from autoset.report import lists

    print(f"Made {lists.add_thumbnails(dataset, classes or ()):,} thumbnails. Reload the report to see them.")


@app.command()
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A built dataset.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Another.")],
) -> None:
    """Count the images that were added, removed and relabelled, by class."""
    from autoset.dataset import changes

    print(changes.describe(changes.changed(changes.diff(old, new)), most=None))
