"""Balancing, coarsening and merging on demand, beside converting with cooler first."""

import contextlib
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import cooler
import numpy as np

import hicserve
from benchmarks import data
from benchmarks.maps import HG38
from benchmarks.measuring import CORES, loader_rate, median_of, seconds, server_peak_mb, table
from tests.servers import metrics

COARSE = 20_000
# cooler's default of 10 million pixels would leave cores idle.
CHUNK = 2_000_000


@contextlib.contextmanager
def _launch(paths, store=None):
    """With the default store, which holds no tiles, in a folder of its own."""
    with (
        tempfile.TemporaryDirectory() as empty,
        mock.patch.dict(os.environ, XDG_CACHE_HOME=str(store or empty)),
        hicserve.launch(paths, workers=CORES) as client,
    ):
        yield client


def run():
    with tempfile.TemporaryDirectory(dir=data.ROOT) as scratch:
        path, converted = data.unbalanced(), Path(scratch, "converted.cool")
        _first_batch(path, derive=True)  # compiles the kernels
        rows = [_balancing(path), *_from_the_file(path, converted)]
        table(["Seconds", "cooler", "hicserve", "Ratio"], [[*r, r[1] / r[2]] for r in rows])
        table(["Pixels", "Seconds to balance", "Server peak MB"], list(map(_scaling, (1, 10))))
        rows = [_coarsened(path, converted), _merged(), _pseudobulk()]
        header = ["Windows/s", "Stored, warm", "First epoch", "Warm", "Warm / stored"]
        table(header, [[*row, row[3] / row[1]] for row in rows])


def _our_balancing(path):
    with _launch(path) as client:
        taken = seconds(lambda: client.masked_regions("raw", derive=True))
        return taken, server_peak_mb(client), client.fetch("raw", "chr12_0:0-2M", derive=True)


def _balancing(path):
    """Neither side's time includes starting its processes."""
    file, found = cooler.Cooler(str(path)), []
    with multiprocessing.get_context("spawn").Pool(CORES) as pool:
        pool.map(cooler.Cooler, [str(path)] * 8 * CORES, 1)
        options = {"chunksize": CHUNK, "map": pool.imap_unordered}
        theirs = seconds(lambda: found.extend(cooler.balance_cooler(file, **options)))
    weights, facts = found
    assert facts["converged"]
    wanted = file.matrix(balance=False)[:500, :500] * np.outer(weights[:500], weights[:500])
    np.testing.assert_allclose(_our_balancing(path)[2], wanted, 1e-5)
    return "Balancing at 4 kb", theirs, median_of(lambda _: _our_balancing(path)[0])


def _coarse_windows(count, seed):
    sizes = {f"{name}_0": size for name, size in data.CHROMS.items()}
    return list(hicserve.RandomWindows(sizes, 500 * COARSE, COARSE, count, seed))


def _first_batch(path, store=None, **options):
    """Seconds from before the launch and from after it, and the batch."""
    with contextlib.ExitStack() as stack:
        found = []
        launching = seconds(lambda: found.append(stack.enter_context(_launch(path, store))))
        regions = _coarse_windows(8, 0)
        loader = hicserve.Loader(found[0], path.stem, regions, resolution=COARSE, **options)
        waiting = seconds(lambda: found.extend(loader))
        return launching + waiting, waiting, found[1].matrices


def _from_the_file(path, converted):
    def run_cooler(*arguments):
        command = [shutil.which("cooler", path=Path(sys.executable).parent), *arguments]
        options = ["--nproc", CORES, "--chunksize", CHUNK]
        subprocess.run(list(map(str, command + options)), check=True, capture_output=True)

    converting = seconds(
        lambda: (
            run_cooler("coarsen", path, "--factor", COARSE // data.RESOLUTION, "--out", converted),
            run_cooler("balance", converted),
        )
    )
    *stored, wanted = _first_batch(converted)
    store = converted.parent / "store"
    *first, found = _first_batch(path, store, derive=True)
    *second, again = _first_batch(path, store, derive=True)
    for batch in (found, again):
        np.testing.assert_allclose(batch, wanted, 1e-5)
    yield "To the first 20 kb batch, on a running server", converting + stored[1], first[1]
    yield "The same, with the launch", converting + stored[0], first[0]
    yield "The same, at a second launch", stored[0], second[0]


def _scaling(copies):
    path = data.unbalanced(copies)
    return cooler.Cooler(str(path)).info["nnz"], *_our_balancing(path)[:2]


def _beside_stored(label, client, stored, derived, draw, **options):
    def rate(sample, seed):
        return loader_rate(client, [sample], draw(seed), derive=True, **options)

    first = rate(derived, 99)
    for sample in (stored, derived):
        rate(sample, 98)
    pairs = [(rate(stored, seed), rate(derived, seed)) for seed in range(5)]
    assert metrics(client)["worker_restarts_total"] == 0
    theirs, ours = np.median(pairs, axis=0)
    return [label, theirs, first, ours]


def _coarsened(path, converted):
    with _launch([path, converted]) as client:
        draw, options = partial(_coarse_windows, 4096), {"resolution": COARSE}
        return _beside_stored("20 kb from 4 kb", client, "converted", "raw", draw, **options)


def _merged():
    paths = data.maps()
    with _launch(paths.values()) as client:
        samples, draw = (next(iter(paths)), hicserve.Merged(paths)), partial(data.windows, 4096)
        return _beside_stored("4 samples merged, raw", client, *samples, draw, balance=False)


def _pseudobulk():
    path, step = data.cells(), data.CELL_RESOLUTION
    cells = [f"{path}::{group}" for group in cooler.fileops.list_scool_cells(str(path))]
    bulk = data.once(
        data.ROOT / "bulk.cool", lambda draft: cooler.merge_coolers(str(draft), cells, 20_000_000)
    )

    def draw(seed):
        return list(hicserve.RandomWindows(HG38, 128 * step, step, 8192, seed))

    with _launch([path, bulk]) as client:
        merged = hicserve.Merged([f"cells/cell{cell:04}" for cell in range(data.CELLS)], "all")
        options = {"resolution": step, "batch_size": 32, "cis_only": True}
        row = _beside_stored("1,000 cells, 128 x 128", client, "bulk", merged, draw, **options)
        found = client.fetch_batch(["bulk", merged], ["chr1"], derive=True, cis_only=True)
        np.testing.assert_allclose(*found, 1e-6)
        return row
