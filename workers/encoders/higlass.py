"""HiGlass tiles, with the values that clodius gives."""

import base64
import json

import numpy as np

from hicserve._arrays import Array, Floats, Ints
from hicserve.workers.jit import for_counts, kernel
from hicserve.workers.matrix.interface import Matrix
from hicserve.workers.protocol.jobs import DrawTile

SIDE = 256


def draw_tile(matrix: Matrix, job: DrawTile) -> bytes:
    """One tile as a JSON object. bin1 runs along x, and only stored pixels are filled."""
    view, (r0, c0) = job.view, job.corner
    r1, c1 = r0 + len(job.x), c0 + len(job.y)
    tile = np.zeros((SIDE, SIDE), np.float32)
    rows, columns = matrix.weights(r0, r1), matrix.weights(c0, c1)
    if r0 < r1 and c0 < c1 and not (view.symmetric and c1 <= r0):
        (counts,) = matrix.counts([(r0, r1, c0, c1)], SIDE)
        diagonal = r0 - c0 if view.symmetric else -len(job.x)
        _place(counts, rows, columns, job.x, job.y, diagonal, tile)
    outside = min(job.genome_ends) < 0
    if not outside:
        tile[:, job.x[np.isnan(rows)]] = tile[job.y[np.isnan(columns)]] = np.nan
    if outside or view.weight is not None:
        x_end, y_end = (max(end, 0) for end in job.genome_ends)
        tile[:, x_end:] = tile[y_end:] = np.nan
    return _encode(tile.reshape(-1))


@kernel(*for_counts("void(COUNT[:, ::1], f8[::1], f8[::1], i8[::1], i8[::1], i8, f4[:, ::1])"))
def _place(
    counts: Array, rows: Floats, columns: Floats, x: Ints, y: Ints, diagonal: int, tile: Array
) -> None:
    # At a chromosome's end two bins can start in one tile pixel; the later pixel wins.
    for i in range(counts.shape[0]):
        for j in range(max(0, i + diagonal), counts.shape[1]):
            if counts[i, j] != 0:
                value = counts[i, j] * rows[i] * columns[j]
                tile[y[j], x[i]] = 0.0 if np.isnan(value) else value


def _encode(tile: Array) -> bytes:
    low, high = float(np.fmin.reduce(tile)), float(np.fmax.reduce(tile))
    limit = float(np.finfo(np.float16).max)
    if -limit < low and high < limit and not np.isnan(tile).any():
        tile = tile.astype(np.float16)
    largest = float(np.finfo(np.float32).max)
    facts = {
        name: "NaN" if np.isnan(value) else min(max(value, -largest), largest)
        for name, value in (("min_value", low), ("max_value", high))
    }
    head = json.dumps({**facts, "size": 1, "dtype": tile.dtype.name})[:-1].encode()
    return b"".join((head, b', "dense": "', base64.b64encode(tile.data), b'"}'))
