"""Tables on standard output."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def print_csv(table: pd.DataFrame) -> None:
    # Spreadsheets would run a cell that starts like a formula.
    table = table.replace(r"^(?=[=+\-@\t\r])", "'", regex=True)
    print(table.to_csv(index=False, float_format="%.4f", lineterminator="\n"), end="")


def print_counts(counts: dict[str, int]) -> None:
    print("Counts:", ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items() if n))
