"""Small operations on sparse matrices that hold a row per image."""

import numpy as np
from scipy import sparse


def groups(keys: np.ndarray, count: int) -> list[np.ndarray]:
    """For each key below `count`, where it is in the flattened `keys`. Negative ones are left out."""
    order = keys.argsort(None, kind="stable")
    return np.split(order, keys.ravel()[order].searchsorted(np.arange(count)))[1:]


def one_hot(columns: np.ndarray, width: int) -> sparse.csr_array:
    """A 1 in each row's column. A negative column leaves its row empty."""
    rows = np.flatnonzero(columns >= 0)
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns[rows])), (len(columns), width))


def scatter(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    """Each row of `values` in the same row of `columns`. Negative columns are left out."""
    rows, slots = np.nonzero((columns >= 0) & (values != 0))
    return sparse.csr_array((values[rows, slots], (rows, columns[rows, slots])), (len(values), width))


def padded(square: sparse.csr_array, size: int) -> sparse.csr_array:
    (larger := square.copy()).resize((size, size))
    return larger


def scale_rows(matrix: sparse.csr_array, divisors: np.ndarray) -> sparse.csr_array:
    return (matrix * (1 / np.maximum(divisors, 1e-12)).astype(np.float32)[:, None]).tocsr()


def shares(matrix: sparse.csr_array) -> sparse.csr_array:
    return scale_rows(matrix, matrix.sum(axis=1))


def cells(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    rows, columns = np.broadcast_arrays(rows, columns)
    found = matrix[rows.ravel(), columns.ravel()] if rows.size else np.zeros(0, np.float32)
    return found.reshape(rows.shape)


def gather(matrix: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    """The reverse of `scatter`."""
    return cells(matrix, np.arange(len(columns))[:, None], np.maximum(columns, 0)) * (columns >= 0)


def product_at(left: sparse.csr_array, right: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    """`gather(left @ right, columns)`, without working out the rest of the product."""
    entries = left.tocoo()
    by_entry = sparse.csr_array((left.data, np.arange(left.nnz), left.indptr), (len(columns), left.nnz))
    return by_entry @ cells(right, entries.col[:, None], np.maximum(columns, 0)[entries.row]) * (columns >= 0)


def top_columns(matrix: sparse.csr_array, count: int) -> np.ndarray:
    """The columns of each row's largest entries, largest first, padded with -1."""
    entries = matrix.tocoo()
    order = np.lexsort((entries.col, -entries.data, entries.row))
    rows = entries.row[order]
    ranks = np.arange(len(order)) - matrix.indptr[rows]
    wanted = (ranks < count) & (entries.data[order] > 0)
    columns = np.full((matrix.shape[0], count), -1)
    columns[rows[wanted], ranks[wanted]] = entries.col[order][wanted]
    return columns


def row_argmax(matrix: sparse.csr_array) -> np.ndarray:
    return top_columns(matrix, 1)[:, 0]
