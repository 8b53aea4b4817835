"""Commands that train a backbone on clicks or a classifier on a built dataset, and that use classifiers."""

import json
from typing import Annotated

import typer

from autoset.cli.mining import Images, Logs, Work
from autoset.cli.options import Assignments, ConfigFile, Dataset, parse
from autoset.cli.printing import print_counts, print_csv

app = typer.Typer()


@app.command()
def tower(
    log: Logs,
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder to write, for backbone.model.")],
    images: Images = None,
    work: Work = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Train a backbone from pixels on clicks alone, for builds that download nothing."""
    from autoset.training.tower.train import BUILD_CONFIG, train_tower

    metrics = train_tower(log, out=out, images=images, work=work, config=config, settings=parse(assignments))
    print(
        f"Validation: cosine {metrics['cosine']:.3f}, mean average precision of words "
        f"{metrics['mean_average_precision']:.3f} (chance {metrics['chance_precision']:.3f})"
    )
    print(f"Filter similarity {metrics['filter_similarity']:.3f}")
    print_counts(metrics["counts"])
    print(f"Build with it by adding --config {out.rstrip('/')}/{BUILD_CONFIG}")


@app.command()
def train(
    dataset: Dataset,
    out: Annotated[str, typer.Option(metavar="RUN", help="The folder to write.")],
    attention: Annotated[
        bool, typer.Option("--attention", help="Also look closely at the object and its parts.")
    ] = False,
    test: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="<class>/<image> photos. Default: the test split.")
    ] = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Train a classifier on a built dataset, score it, and save it for `autoset predict`."""
    from autoset.training.train import train

    metrics = train(dataset, out, attention=attention, test=test, config=config, settings=parse(assignments))
    for title, measures in ("Validation", metrics["validation"]), ("Test", metrics):
        if measures["accuracy"] is None:
            print("The test split is empty. Pass test photos with --test.")
            continue
        figures = {
            "top-1": measures["accuracy"],
            "top-5": measures["top5_accuracy"],
            **measures.get("levels", {}),
            **({"F1": measures["f1"]} if "f1" in measures else {}),
        }
        print(f"{title:<11}{'  '.join(f'{name} {value:.1f}' for name, value in figures.items())}")
    if refused := metrics.get("refused"):
        print(
            "Called unknown:", ", ".join(f"{share:.1f}% of {name} photos" for name, share in refused.items())
        )
    if metrics["reused"]:
        print(f"Classes that start from the backbone's output neurons: {len(metrics['reused']):,}")
    print_counts(metrics["counts"])
    print(f"Saved in {out}")


@app.command()
def predict(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A trained run.")],
    images: Annotated[
        list[str] | None, typer.Argument(metavar="IMAGE...", help="Files, folders or archives.")
    ] = None,
    features: Annotated[
        str | None, typer.Option(metavar="FILE", help="Parquet of image_id and embedding, instead of images.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", help="How many classes to list for each image.")] = 1,
    new_classes: Annotated[
        str | None, typer.Option(metavar="FILE", help="More classes, by attributes, descriptions or names.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Say which attributes set each class apart from the runner-up.")
    ] = False,
    attributes: Annotated[
        str | None, typer.Option(metavar="FILE", help="The table to explain by. Default: the run's own.")
    ] = None,
    patches: Annotated[
        str | None, typer.Option(metavar="FILE", help="A new PNG that shows where attention looked.")
    ] = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Label photos with a trained run, and print the result as CSV."""
    from autoset.prediction.predict import predict

    table = predict(
        run,
        images or (),
        features=features,
        top=top,
        new_classes=new_classes,
        explain=explain,
        attributes=attributes,
        patches=patches,
        config=config,
        settings=parse(assignments),
    )
    if "labels" in table:
        table["labels"] = table["labels"].map(lambda labels: json.dumps(labels, ensure_ascii=False))
    print_csv(table)
