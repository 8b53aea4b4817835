"""Commands that train zero-shot classifiers."""

from typing import Annotated, Any

import typer

from autoset.cli.options import Assignments, ConfigFile, parse
from autoset.cli.printing import print_counts
from autoset.models.zsl import METHODS, PIXEL_METHODS

app = typer.Typer()
zsl = typer.Typer(help="Classifiers that also know classes without images.", no_args_is_help=True)
app.add_typer(zsl, name="zsl")


def _option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning)


Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A built dataset, or a folder in the xlsa17 layout.")
]
Out = Annotated[str, _option("RUN", "The folder to write.")]
Unseen = Annotated[str | None, _option("FILE", "The unseen classes. Default: those that came out empty.")]
Semantics = Annotated[
    str | None,
    _option(
        "FILE|names", "A table of attributes or descriptions. Default: what DATA says about its classes."
    ),
]
Test = Annotated[str | None, _option("SOURCE", "<class>/<image> photos. Default: the dataset's own labels.")]
Unlabelled = Annotated[
    str | None, _option("SOURCE", "Photos for a transductive method. Default: the test's.")
]


@zsl.command()
def train(
    data: Data,
    out: Out,
    method: Annotated[str | None, _option("NAME", f"One of {', '.join(METHODS | PIXEL_METHODS)}.")] = None,
    unseen: Unseen = None,
    semantics: Semantics = None,
    text_encoder: Annotated[
        str | None,
        _option("words|characters", "Train a CNN-RNN on the captions in --semantics, or on the queries."),
    ] = None,
    test: Test = None,
    unlabelled: Unlabelled = None,
    seed: Annotated[int | None, _option("N", "Decides every random draw.")] = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Train one method, score it, and save it for `autoset predict`."""
    from autoset.zsl.train import zsl_train

    metrics = zsl_train(
        data,
        out,
        method=method,
        unseen=unseen,
        semantics=semantics,
        text_encoder=text_encoder,
        test=test,
        unlabelled=unlabelled,
        seed=seed,
        config=config,
        settings=parse(assignments),
    )
    for title, measures in ("Validation", metrics["validation"]), ("Test", metrics):
        figures = (
            f"{name} {'-' if measures[name] is None else f'{measures[name]:.1f}'}"
            for name in metrics["validation"]
        )
        print(f"{title:<11}{'  '.join(figures)}")
    if metrics["H"] is None:
        print("H needs test images of both seen and unseen classes. Pass them with --test.")
    print_counts(metrics["counts"])
    print(f"Saved in {out}")


@zsl.command()
def compare(
    data: Data,
    out: Out,
    method: Annotated[list[str] | None, _option("NAME", "May be repeated. Default: every method.")] = None,
    seeds: Annotated[int, _option("N", "How many times to run each method.")] = 3,
    unseen: Unseen = None,
    semantics: Semantics = None,
    test: Test = None,
    unlabelled: Unlabelled = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Score methods over several seeds, and draw their seen-against-unseen curves."""
    from autoset.zsl.compare import zsl_compare

    table = zsl_compare(
        data,
        out,
        methods=method,
        seeds=seeds,
        unseen=unseen,
        semantics=semantics,
        test=test,
        unlabelled=unlabelled,
        config=config,
        settings=parse(assignments),
    )
    for transductive, rows in table.groupby("transductive"):
        print("Transductive" if transductive else "Inductive")
        print(rows.drop(columns="transductive").to_string(index=False, float_format="%.1f"), end="\n\n")
    print(f"The table and the curves are in {out}")
