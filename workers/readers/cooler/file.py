"""The samples and resolutions in an HDF5 file of coolers, in any of the layouts in use."""

import contextlib
import os
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import h5py
import numpy as np

from hicserve._arrays import Ints
from hicserve._genome.bins import Bins
from hicserve._memory.lru import Lru
from hicserve.errors import UnavailableError, UnreadableFileError
from hicserve.workers.protocol.files import Contents, Description, FileVersion, Level
from hicserve.workers.readers.byte_source import ByteSource, LocalFile, Stream, may_pass
from hicserve.workers.readers.cooler.bin_table import load_bins, read_chromosomes, true_bin_size
from hicserve.workers.readers.cooler.cells import read_cell
from hicserve.workers.readers.cooler.chunks import Chunks
from hicserve.workers.readers.cooler.columns import Column
from hicserve.workers.readers.cooler.detached import share_tables
from hicserve.workers.readers.cooler.filters import lies_elsewhere
from hicserve.workers.readers.cooler.layout import read_layout
from hicserve.workers.readers.cooler.pixels import CoolerPixels
from hicserve.workers.readers.cooler.remote import RemoteStream
from hicserve.workers.readers.interface import ReaderSettings
from hicserve.workers.readers.remote.file import RemoteFile

_TABLES = ("chroms", "bins", "pixels", "indexes")
_JUICER_WEIGHT = re.compile(r"(GW_|INTER_)?(KR|VC|VC_SQRT|SCALE)")
_OLD_HIC2COOL = re.compile(r"hic2cool-0\.[0-4](\.|$)")
_NO_PIXELS = "it has no 'pixels' table"
_DEEPEST = 6
_KEPT_LAYOUTS = 8
_WEIGHT_PROBE = 1024
_DAMAGE = (OSError, KeyError, ValueError, RuntimeError)


class CoolerFile:
    def __init__(self, source: ByteSource, version: FileVersion, settings: ReaderSettings) -> None:
        self._key = version.key
        self._settings = settings
        self._remote = RemoteStream(source) if isinstance(source, RemoteFile) else None
        self._source = source
        stream = self._remote or (None if isinstance(source, LocalFile) else Stream(source))
        if not stream:
            source.close()  # HDF5 opens a local file itself
        # Without a lock, others can still open the file for writing.
        options = {} if stream else {"locking": False}
        self._file = h5py.File(stream or version.location, "r", rdcc_nbytes=0, **options)
        # HDF5 would let each file's metadata cache grow to 32 MB, and several times that in memory.
        config = self._file.id.get_mdc_config()
        config.max_size = 2 << 20
        # It grows on demand. While it is small it stays in the CPU's cache, and cells open sooner.
        config.min_size = config.initial_size = config.max_size if stream else 128 << 10
        config.set_initial_size = True
        self._file.id.set_mdc_config(config)
        self._number = self._file.id.fileno
        self._local = not stream and settings.fast and _offsets_hold(self._file, version)
        self._layouts: Lru[Hashable, Description] = Lru(_KEPT_LAYOUTS)

    def close(self) -> None:
        self._file.close()
        self._source.close()

    def contents(self, group: str) -> Contents:
        root = self._file.get(group)
        if not isinstance(root, h5py.Group):
            raise UnreadableFileError(f"it has no group {group}")
        members = _members(root, group, 0)
        if not members:
            raise UnreadableFileError("it is an HDF5 file with no cooler in it")
        if list(members) != [""]:
            return Contents("scool", members)
        return Contents("cool" if "pixels" in root else "mcool", members)

    def check(self, group: str) -> None:
        node = self._file[group]
        reasons = []
        for path in _level_paths(node, group) if isinstance(node, h5py.Group) else ():
            try:
                _read_index(node if path == group else self._file[path])
            except _DAMAGE as error:
                reasons.append(_reason(error))
            else:
                return
        raise UnreadableFileError("; ".join(dict.fromkeys(reasons)) or _NO_PIXELS)

    def describe(self, group: str) -> Description:
        cell = None
        # What is odd or damaged is left to the full description, which says why.
        with contextlib.suppress(*_DAMAGE, TypeError):
            node = h5py.h5g.open(self._file.id, group.encode())
            if group != "/" and node.fileno == self._number:
                cell = read_cell(node, partial(self._chunks, node, group))
        if cell is None:
            return self._describe(group)
        if (like := self._layouts.get(cell.layout)) is None:
            like = self._layouts.put(cell.layout, self._describe(group))
        ((size, level),) = like.levels.items()
        share_tables(self._settings, self._key + group, level.n_bins, cell.columns)
        n_pixels = cell.columns["pixels/bin2_id"].layout.length
        levels = {size: replace(level, group=group, n_pixels=n_pixels)}
        return replace(like, levels=levels, total=_plain(cell.total))

    def _describe(self, group: str) -> Description:
        levels: dict[int | None, Level] = {}
        broken = {}
        assembly = total = None
        for path in _level_paths(self._file[group], group):
            label = path
            try:
                node = self._file[path]
                label = str(_resolution(node) or path)
                level = self._level(node, path)
            except _DAMAGE as error:
                broken[label] = _reason(error)
                continue
            levels.setdefault(level.resolution, level)
            assembly = assembly or _assembly(node)
            total = _number(node, "sum") if total is None else total
        if not levels:
            raise UnreadableFileError("; ".join(dict.fromkeys(broken.values())) or _NO_PIXELS)
        ordered = dict(sorted(levels.items(), key=lambda pair: pair[0] or 0))
        return Description(assembly or _assembly(self._file), ordered, broken, total)

    def bins(self, group: str) -> Bins:
        node = self._file[group]
        if self._remote:
            columns = (node["bins"].get(name) for name in ("chrom", "start", "end"))
            self._remote.fetch_slices((one, 0, len(one)) for one in columns if _holds(one, "fiu"))
        return load_bins(node, _resolution(node), self._column)

    def pixels(self, group: str) -> CoolerPixels:
        node = h5py.h5g.open(self._file.id, group.encode())

        def column(path: str) -> Column:
            return Column(self._chunks(node, group, path), self._settings, self._remote)

        (n_bins,) = h5py.h5d.open(node, b"bins/start").shape
        return CoolerPixels(column, self._key + group, n_bins, self._settings, self._remote)

    def _column(self, dataset: Any) -> Column:
        chunks = Chunks(dataset.id, read_layout(dataset.id, dataset.name), self._local)
        return Column(chunks, self._settings, self._remote)

    def _chunks(self, node: Any, group: str, path: str) -> Chunks:
        handle = h5py.h5d.open(node, path.encode())
        return Chunks(handle, read_layout(handle, f"{group.rstrip('/')}/{path}"), self._local)

    def _level(self, node: Any, path: str) -> Level:
        self._refuse_other_files(node)
        lengths, offsets = _read_index(node)
        bins, pixels = node["bins"], node["pixels"]
        weights, empty, unconverged = {}, [], {}
        for name in bins:
            column = None if name in ("chrom", "start", "end") else bins.get(name)
            if _holds(column, "fiu" if name == "weight" else "f"):
                weights[name] = self._divides(node, column, name)
                if self._is_all_nan(column):
                    empty.append(name)
                if chroms := _unconverged(column, len(lengths)):
                    unconverged[name] = chroms
        fields = [
            name
            for name in pixels
            if name not in ("bin1_id", "bin2_id") and _holds(pixels.get(name), "fiub")
        ]
        stated = _resolution(node)
        resolution = true_bin_size(node, stated, lengths, offsets)
        mode = _text(node, "storage-mode")
        # Before storage-mode, a few files said symmetric=False instead.
        symmetric = mode == "symmetric-upper" or (not mode and _number(node, "symmetric") != 0)
        # Cells of a .scool link to the same datasets, which then hash alike.
        tables = hash(bins["start"].id), hash(node["chroms/length"].id)
        key = repr((*tables, resolution, hash(offsets.tobytes()))).encode()
        n_bins, wrong = int(offsets[-1]), None if stated == resolution else stated
        cis_only = frozenset(name for name in weights if _number(bins[name], "cis_only"))
        flaws = empty, unconverged, wrong
        n_pixels = len(pixels["bin2_id"]) if _holds(pixels.get("bin2_id"), "fiu") else None
        facts = n_pixels, cis_only
        return Level(path, resolution, n_bins, symmetric, weights, fields, key, *flaws, *facts)

    def _refuse_other_files(self, node: Any) -> None:
        """All that is kept of a file belongs to its version, which says nothing of another."""
        for path in (f"{table}/{name}" for table in _TABLES for name in node.get(table, ())):
            try:
                found = h5py.h5d.open(node.id, path.encode())
            except _DAMAGE as error:
                _reason(error)  # a damaged column is reported when it is used
                continue
            if lies_elsewhere(found.get_create_plist()) or found.fileno != self._number:
                raise UnreadableFileError(
                    f"its column {path!r} lies in another file (by an external link, or as a "
                    "virtual or external dataset), whose changes would go unseen. Serve that "
                    "file instead, or copy the data into this one"
                )

    def _divides(self, node: Any, column: Any, name: str) -> bool:
        stated = _text(column, "divisive_weights")
        if stated is not None:
            return stated.lower() in ("true", "1", "1.0")
        writer = _text(node, "generated-by") or _text(self._file, "generated-by") or ""
        return not _OLD_HIC2COOL.match(writer) and bool(_JUICER_WEIGHT.fullmatch(name))

    def _is_all_nan(self, dataset: Any) -> bool:
        # A damaged column is reported when it is used, and spoils no other.
        try:
            column, lo = self._column(dataset), 0
            while lo < column.length:
                hi = min(column.length, max(_WEIGHT_PROBE, 8 * lo))
                if not np.isnan(column.read(lo, hi)).all():
                    return False
                lo = hi
        except UnreadableFileError as error:
            if may_pass(error):
                raise
            return False
        return True


def _offsets_hold(file: Any, version: FileVersion) -> bool:
    """Whether the offsets that HDF5 gives for chunks can be read from this version's bytes."""
    # Versions of HDF5 differ on whether an offset counts a user block.
    if not hasattr(os, "pread") or file.userblock_size:
        return False
    return FileVersion.of_status(version.location, os.fstat(file.id.get_vfd_handle())) == version


def _has(node: Any, name: str) -> bool:
    """As ``name in node``, several times quicker."""
    return bool(node.id.links.exists(name.encode()))


def _read_index(node: Any) -> tuple[Ints, Ints]:
    """The lengths and first bins of a cooler's chromosomes."""
    for table in _TABLES:
        if not _has(node, table):
            raise UnreadableFileError(f"it has no {table!r} table")
    return read_chromosomes(node)


def _reason(error: Exception) -> str:
    """What is wrong with a level. An error that says nothing of the file is raised again."""
    if isinstance(error, UnavailableError) or may_pass(error):
        raise error
    return str(error)


def _unconverged(column: Any, n_chroms: int) -> Sequence[int]:
    """Balancing states one outcome, or with ``--cis-only`` one for each chromosome."""
    outcomes = np.ravel(column.attrs.get("converged", True)).astype(str)
    failed = np.flatnonzero(np.isin(np.char.lower(outcomes), ("false", "0", "0.0")))
    if len(outcomes) == n_chroms or not len(failed):
        return [int(chrom) for chrom in failed]
    return range(n_chroms)


def _members(group: Any, path: str, depth: int) -> dict[str, str]:
    """The samples at or below a group, by their names relative to it."""
    found = {"": path} if _level_paths(group, path) else {}
    if found and "pixels" not in group:
        return found
    for name in group if depth < _DEEPEST else ():
        child = None if name in (*_TABLES, "resolutions") else group.get(name)
        if not isinstance(child, h5py.Group):
            continue
        below = f"{path.rstrip('/')}/{name}"
        if name == "cells" and "pixels" not in child:
            found |= {cell: f"{below}/{cell}" for cell in child}
        else:
            for member, place in _members(child, below, depth + 1).items():
                found[f"{name}/{member}".rstrip("/")] = place
    return found


def _level_paths(group: Any, path: str) -> list[str]:
    """The coolers that are resolutions of this group's sample."""
    base = path.rstrip("/")
    paths = [path] if _has(group, "pixels") else []
    if _has(group, "resolutions") and isinstance(group.get("resolutions"), h5py.Group):
        paths += [f"{base}/resolutions/{name}" for name in group["resolutions"]]
    if paths:
        return paths
    numbered = [name for name in group if name.isdigit()]
    coolers = [name for name in numbered[:2] if f"{name}/pixels" in group]
    # Zoom levels differ in bin size; cells that happen to be numbered do not.
    if coolers and len({_resolution(group[name]) for name in coolers}) == len(coolers):
        return [f"{base}/{name}" for name in numbered]
    return []


def _holds(dataset: Any, kinds: str) -> bool:
    return isinstance(dataset, h5py.Dataset) and dataset.ndim == 1 and dataset.dtype.kind in kinds


def _text(node: Any, name: str) -> str | None:
    """An attribute as text, whether it was stored as a string, bytes, a number or an array."""
    value = node.attrs.get(name)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return None if value is None else str(value)


def _number(node: Any, name: str) -> int | float | None:
    text = _text(node, name) or ""
    try:
        return _plain(float({"True": "1", "False": "0"}.get(text, text)))
    except ValueError:
        return None


def _plain(value: float) -> int | float | None:
    return int(value) if value.is_integer() else value if np.isfinite(value) else None


def _resolution(node: Any) -> int | None:
    size = _number(node, "bin-size")
    if size is None and node.name.rpartition("/")[0].endswith("/resolutions"):
        name = node.name.rpartition("/")[2]
        size = int(name) if name.isdigit() else None
    return size if isinstance(size, int) and size > 0 else None


def _assembly(node: Any) -> str | None:
    name = _text(node, "genome-assembly") or _text(node, "assembly")
    return None if name in (None, "", "unknown", "None") else name
