"""The rows of a spreadsheet that sum up others, known by their numbers, whatever they are called."""

import numpy as np

ROUNDING = 0.02
"""How far a written total may be from the true one, as a share of its column's largest value."""


def find(values: np.ndarray) -> list[int]:
    """The totals, subtotals and closing averages among (rows, columns) numbers. An empty cell is NaN."""
    if len(values) > 2 and _matches(values[0], values[1:]):
        return [0]
    found, plain, group = list[int](), list[int](), list[int]()
    for number, row in enumerate(values):
        # Above the last two rows, one that repeats or averages others is more likely a class.
        closing = number >= len(values) - 2
        candidates = [values[rows] for rows in (group, plain) if len(rows) > 1]
        if plain and (number == len(values) - 1 or (closing and len(plain) > 1)):
            candidates += [values[plain] / len(plain)]
        if any(_matches(row, rows) for rows in candidates):
            found, group = [*found, number], []
        else:
            plain.append(number)
            group.append(number)
    return found


def could_be_chance(row: np.ndarray) -> bool:
    """Whether a class might well add up like this: by one number, or by a few zeros and ones."""
    return not np.isnan(row).any() and (len(row) == 1 or (len(row) < 5 and set(row) <= {0, 1}))


def _matches(row: np.ndarray, others: np.ndarray) -> bool:
    filled, others = ~np.isnan(row), np.nan_to_num(others)
    slack = np.maximum(np.abs(others).max(0), np.abs(row)) * ROUNDING * (len(others) > 1)
    return bool(row[filled].any() and (np.abs(row - others.sum(0)) <= slack)[filled].all())
