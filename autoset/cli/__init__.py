"""The `autoset` command. Each subcommand is a thin call of a Python function that it imports late."""

import atexit
import gc
import io
import os
import sys

import typer

from autoset.cli import drawing, mining, review, training, use, zsl
from autoset.cli.options import Assignments, ConfigFile, parse
from autoset.errors import DryRun, UserError

app = typer.Typer(
    help="Clean labelled image datasets from click logs, and classifiers trained on them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(mining.app)
app.add_typer(review.app)
app.add_typer(use.app)
app.add_typer(training.app)
app.add_typer(zsl.app)
app.add_typer(drawing.app)


@app.command("config")
def show_config(config: ConfigFile = None, assignments: Assignments = None) -> None:
    """Print every setting with its meaning, as a file for --config."""
    from autoset.config import describe, load

    print("\n".join(describe(load(config, parse(assignments)))))


def _skip_last_sweep() -> None:
    if "triton" not in sys.modules:  # It would print a page about leaks.
        gc.freeze()


def main() -> None:
    # Libraries make a million lasting objects. Sweeping them, also at exit, is a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_sweep)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show every class name.
    try:
        # What follows `--` is Beam's, and would otherwise be taken for more logs.
        ours, beam = sys.argv[1:], []
        if "--" in ours and ours[0] in ("build", "discover"):
            ours, beam = ours[: ours.index("--")], ours[ours.index("--") + 1 :]
        app(ours, prog_name="autoset", obj=beam)
    except DryRun as notice:
        print(notice)
    except (UserError, OSError) as error:
        print(f"autoset: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
