"""Writing a stitched map as a cooler. No file appears under its name until it is whole."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hicserve._arrays import Array, Floats, Ints
from hicserve.errors import ExportError

_PIXELS_A_CHUNK = 1_000_000
_HIGLASS_TILE = 256


class Pixels(NamedTuple):
    """Sorted pixels of the upper half that have a value, which may be 0."""

    rows: Ints
    columns: Ints
    values: Floats


class Layout(NamedTuple):
    chromsizes: dict[str, int]
    resolution: int
    dtype: str
    assembly: str | None


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A draft that replaces `path` if the block ends well, and is removed if not."""
    with _draft(path) as draft:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)


@contextlib.contextmanager
def _draft(path: Path) -> Iterator[Path]:
    if not path.parent.is_dir():
        raise ExportError(f"The folder {path.parent} does not exist. Create it.")
    if path.is_dir():
        raise ExportError(f"{path} is a folder. Give a file's name.")
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield draft
    except ExportError:
        raise
    except OSError as error:
        raise ExportError(f"Cannot write {path}: {error}") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def zoom_levels(layout: Layout) -> list[int]:
    """Doubled until the genome fits one tile of HiGlass."""
    levels = [layout.resolution]
    while sum(layout.chromsizes.values()) > _HIGLASS_TILE * levels[-1]:
        levels.append(2 * levels[-1])
    return levels


def write_cool(path: Path, layout: Layout, pixels: Iterable[Pixels]) -> None:
    with whole_file(path) as draft:
        _write_level(draft, layout, pixels)


def write_mcool(path: Path, layout: Layout, pixels: Iterable[Pixels], levels: list[int]) -> None:
    import cooler
    import h5py

    with whole_file(path) as draft, _draft(path) as finest:
        filled = _write_level(finest, layout, pixels)
        cooler.zoomify_cooler(str(finest), str(draft), levels, _PIXELS_A_CHUNK)
        ends = np.cumsum([-(-length // layout.resolution) for length in layout.chromsizes.values()])
        with h5py.File(draft, "r+") as file:
            for level in set(levels) - {layout.resolution}:
                factor = level // layout.resolution
                coarse = [
                    np.logical_or.reduceat(own, np.arange(0, len(own), factor))
                    for own in np.split(filled, ends[:-1])
                ]
                _finish(file[f"resolutions/{level}"], layout, level, np.concatenate(coarse))


def _write_level(path: Path, layout: Layout, pixels: Iterable[Pixels]) -> Array:
    """Also says which bins have any value."""
    import cooler
    import h5py
    import pandas as pd

    bins = cooler.binnify(pd.Series(layout.chromsizes), layout.resolution)
    filled = np.zeros(len(bins), bool)

    def chunks() -> Iterator[Any]:
        for rows, columns, values in pixels:
            filled[rows] = filled[columns] = True
            kept = values != 0
            yield pd.DataFrame(
                {"bin1_id": rows[kept], "bin2_id": columns[kept], "count": values[kept]}
            )

    unchecked = {"boundscheck": False, "triucheck": False, "dupcheck": False}
    dtypes = {"count": layout.dtype}
    cooler.create_cooler(str(path), bins, chunks(), dtypes=dtypes, ordered=True, **unchecked)
    with h5py.File(path, "r+") as file:
        _finish(file, layout, layout.resolution, filled)
    return filled


def _finish(group: Any, layout: Layout, resolution: int, filled: Array) -> None:
    """With weights of 1, a balanced read gives the stored values, and NaN for empty bins."""
    group["bins"].create_dataset("weight", data=np.where(filled, 1.0, np.nan), compression="gzip")
    # cooler cannot tell the size of bins that each hold a whole chromosome.
    group.attrs.update({"bin-type": "fixed", "bin-size": resolution})
    if layout.assembly is not None:
        group.attrs["genome-assembly"] = layout.assembly
