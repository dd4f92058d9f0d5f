"""Writing a grid of windows to npy or Zarr, a block at a time."""

import contextlib
import importlib.util
import json
import os
import shutil
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from hicserve._cli.outputs import draft_of
from hicserve._client.client import Client
from hicserve._client.grids import Block, Grid, check_grid
from hicserve._client.prefetch import prefetch
from hicserve._client.progress import progress_bar
from hicserve._extras import require
from hicserve._genome.regions import WindowQuery
from hicserve._version import __version__
from hicserve._wire import npy
from hicserve.errors import ExportError

FORMAT_VERSION = 1
_IN_FLIGHT = 3
_ZARR_CHUNK_BYTES = 1 << 20
_REGION_COLUMNS = [name + side for side in "12" for name in ("chrom", "start", "end", "strand")]

# Given the first region still to write, the blocks from there on.
_Blocks = Callable[[int], Iterable[NDArray[Any]]]


def export_grid(
    client: Client,
    samples: list[str],
    queries: list[WindowQuery],
    options: dict[str, Any],
    out: Path,
    scheduler: str | None,
    force: bool,
) -> None:
    grid, windows = check_grid(client, samples, queries, options)
    description = {
        "format_version": FORMAT_VERSION,
        "hicserve_version": __version__,
        "samples": samples,
        "readings": grid.readings,
        "options": options,
        "region_columns": _REGION_COLUMNS,
        "regions": windows,
    }

    with contextlib.ExitStack() as stack:

        def blocks(first: int) -> Iterator[NDArray[Any]]:
            tasks = grid.blocks(queries[first:])
            if scheduler is None:
                fetched = prefetch(lambda task, _: task(), tasks, _IN_FLIGHT)
            else:
                fetched = _on_dask(scheduler, tasks)
            advance = stack.enter_context(progress_bar("regions", first, len(queries), True))
            for block in stack.enter_context(contextlib.closing(fetched)):
                yield block
                advance(len(block))

        write = _write_npy if out.suffix == ".npy" else _write_zarr
        write(out, grid, description, blocks, force)


def _on_dask(address: str, tasks: Iterable[Block]) -> Generator[NDArray[Any], None, None]:
    """Blocks come back here in order, so the cluster needs no access to the output."""
    with require("distributed", "dask").Client(address) as cluster:
        depth = max(_IN_FLIGHT, 2 * len(cluster.nthreads()))
        pending: deque[Any] = deque()
        for task in tasks:
            pending.append(cluster.submit(task, key=f"hicserve-{os.urandom(8).hex()}"))
            if len(pending) == depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _write_npy(
    out: Path, grid: Grid, description: dict[str, Any], blocks: _Blocks, force: bool
) -> None:
    sidecar, draft = out.with_name(out.name + ".json"), draft_of(out)
    if sidecar.exists() and not force:
        raise ExportError(f"{sidecar} exists. Choose another name, or replace it with --force.")
    with draft.open("ab") as file, _exclusively(draft):
        try:
            file.truncate(0)
            file.write(npy.header((len(description["regions"]), *grid.item_shape), grid.dtype))
            for block in blocks(0):
                file.write(block.data)
            file.flush()
            os.fsync(file.fileno())
            _write_text(sidecar, json.dumps(description))
        except BaseException:
            with contextlib.suppress(OSError):
                file.close()  # Windows cannot remove an open file
            draft.unlink()
            raise
    draft.replace(out)


def _write_zarr(
    out: Path, grid: Grid, description: dict[str, Any], blocks: _Blocks, force: bool
) -> None:
    zarr = require("zarr", "zarr")
    draft = draft_of(out)
    draft.mkdir(exist_ok=True)
    # Only this file says how far the draft has come. It follows the blocks that it counts.
    marker = draft / "regions_written"
    with _exclusively(draft):
        array = zarr.open_array(draft, mode="r+") if marker.exists() else None
        if array is not None and not _continues(array.attrs["hicserve"], description):
            if not force:
                raise ExportError(
                    f"{draft} is from an export of other files, regions or options. "
                    "Repeat that command, or start again with --force."
                )
            marker.unlink()
            array = None
        if array is None:
            chunk = max(1, min(_ZARR_CHUNK_BYTES // grid.item_nbytes, grid.block_length))
            array = zarr.create_array(
                draft,
                shape=(len(description["regions"]), *grid.item_shape),
                chunks=(chunk, *grid.item_shape),
                dtype=grid.dtype,
                fill_value=0 if grid.dtype.startswith("int") else float("nan"),
                attributes={"hicserve": description},
                overwrite=True,
            )
            _write_text(marker, "0")
        written = int(marker.read_text())
        for block in blocks(written):
            array[written : written + len(block)] = block
            written += len(block)
            _write_text(marker, str(written))
        if out.exists():
            # An old export is moved aside first, so that it is never seen half deleted.
            old = out.rename(out.with_name(f"{out.name}.{os.getpid()}.partial"))
            shutil.rmtree(old) if old.is_dir() and not old.is_symlink() else old.unlink()
        draft.rename(out)
        (out / marker.name).unlink()


def _continues(stored: dict[str, Any], description: dict[str, Any]) -> bool:
    return all(stored.get(k) == v for k, v in description.items() if k != "hicserve_version")


def _write_text(path: Path, text: str) -> None:
    draft_of(path).write_text(text)
    draft_of(path).replace(path)


@contextlib.contextmanager
def _exclusively(draft: Path) -> Iterator[None]:
    """Keep a second export out of the same draft, where the file system has locks."""
    if importlib.util.find_spec("fcntl") is None:
        yield
        return
    import fcntl

    descriptor = os.open(draft, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ExportError(f"Another export is writing {draft}. Wait for it.") from None
        except OSError:
            pass
        yield
    finally:
        os.close(descriptor)
