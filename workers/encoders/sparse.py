"""A window as a sparse matrix, at a cost that follows its pixels and not its area."""

import io

import numpy as np
import scipy.sparse

from hicserve._arrays import Array
from hicserve.errors import LimitError
from hicserve.workers.matrix.interface import Matrix
from hicserve.workers.matrix.values import convert, note_rounding
from hicserve.workers.protocol.jobs import ReadSparse
from hicserve.workers.protocol.windows import stored_area


def read_npz(matrix: Matrix, job: ReadSparse) -> bytes:
    """The window in the format of ``scipy.sparse.save_npz``. Only stored pixels can be NaN."""
    view, window = job.view, job.window
    r0, r1, c0, c1 = window.inside
    i, j, counts = _collect(matrix, job)
    shape = (window.height, window.width)
    summed = scipy.sparse.csr_matrix((counts, (i - r0, j - c0)), shape).tocoo()
    rows, columns = matrix.weights(r0, r1), matrix.weights(c0, c1)
    values = summed.data * (rows[summed.row] * columns[summed.col])
    if view.weight is None:
        note_rounding(matrix, values, job.dtype)
    data = np.empty(len(values), job.dtype)
    convert(view, values, data)
    down = window.height - 1 - summed.row if window.flip_rows else summed.row
    across = window.width - 1 - summed.col if window.flip_columns else summed.col
    buffer = io.BytesIO()
    sparse = scipy.sparse.coo_matrix((data, (down, across)), shape)
    scipy.sparse.save_npz(buffer, sparse, compressed=False)
    return buffer.getvalue()


def _collect(matrix: Matrix, job: ReadSparse) -> list[Array]:
    """The row, column and count of each pixel in the window, mirrored ones included."""
    view = job.view
    r0, r1, c0, c1 = rect = job.window.inside
    found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    total = 0
    for rows in matrix.rows(stored_area(rect, view.symmetric)):
        lengths = np.diff(rows.starts)
        i, j = np.repeat(np.arange(len(lengths)) + rows.first, lengths), rows.columns
        if view.symmetric and np.any(j < i):
            matrix.note_lower_pixels()
        halves = [(i, j, j >= i), (j, i, j > i)] if view.symmetric else [(i, j, np.True_)]
        for down, across, valid in halves:
            kept = valid & (down >= r0) & (down < r1) & (across >= c0) & (across < c1)
            found.append((down[kept], across[kept], rows.values[kept]))
            total += len(found[-1][0])
        if total > job.max_pixels:
            raise LimitError(
                f"The window has over {job.max_pixels:,} stored pixels (--max-sparse-pixels). "
                "Ask for a smaller region or a coarser resolution."
            )
    return [np.concatenate(column) for column in zip(*found, strict=True)]
