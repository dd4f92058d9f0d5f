"""The least that it takes to write coolers, FASTA and bigWig files.

A new user waits for the demo, and cooler takes longer to import than this takes to write it.
"""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

import deflate
import h5py
import numpy as np

from hicserve._arrays import Array, Floats, Ints

_ITEM = np.dtype([("start", "<u4"), ("end", "<u4"), ("value", "<f4")])
_ITEMS_A_BLOCK = 1024
_LARGEST_NODE = 0xFFFF  # each tree is a single leaf
_BIGWIG, _CHROMOSOME_TREE, _BLOCK_TREE = 0x888FFC26, 0x78CA8C91, 0x2468ACE0
_HEADER, _SUMMARY = struct.Struct("<IHH3Q12xQI8x"), struct.Struct("<Q4d")


def bin_table(chromsizes: Mapping[str, int], resolution: int) -> tuple[Ints, Ints, Ints]:
    """The number of each bin's chromosome, its start and its end."""
    lengths = np.array(list(chromsizes.values()))
    chroms = np.arange(len(lengths)).repeat(-(-lengths // resolution))
    starts = (np.arange(len(chroms)) - chroms.searchsorted(chroms)) * resolution
    return chroms, starts, np.minimum(starts + resolution, lengths[chroms])


def write_cooler(
    path: Path,
    chromsizes: Mapping[str, int],
    resolution: int,
    pixels: tuple[Array, Array, Array],
    weights: Floats,
) -> None:
    """Add a level to an ``.mcool``, from the sorted rows, columns and counts of its upper half."""
    (chroms, starts, ends), (rows, columns, counts) = bin_table(chromsizes, resolution), pixels
    names = h5py.enum_dtype({name: number for number, name in enumerate(chromsizes)}, np.int32)
    with h5py.File(path, "a") as file:
        level = file.create_group(f"resolutions/{resolution}")
        for name, values, dtype in (
            ("chroms/name", np.array(list(chromsizes), bytes), None),
            ("chroms/length", list(chromsizes.values()), np.int32),
            ("bins/chrom", chroms, names),
            ("bins/start", starts, np.int32),
            ("bins/end", ends, np.int32),
            ("bins/weight", weights, np.float64),
            ("pixels/bin1_id", rows, np.int64),
            ("pixels/bin2_id", columns, np.int64),
            ("pixels/count", counts, np.int32),
            ("indexes/chrom_offset", chroms.searchsorted(range(len(chromsizes) + 1)), np.int64),
            ("indexes/bin1_offset", rows.searchsorted(range(len(chroms) + 1)), np.int64),
        ):
            level.create_dataset(name, data=np.asarray(values, dtype), shuffle=True, compression=1)
        file.attrs.update({"format": "HDF5::MCOOL", "format-version": 2})
        level["bins/weight"].attrs["ignore_diags"] = 2  # cooltools takes its default from there
        level.attrs.update(
            {
                "format": "HDF5::Cooler",
                "format-version": 3,
                "storage-mode": "symmetric-upper",
                "bin-type": "fixed",
                "bin-size": resolution,
                "genome-assembly": "synthetic",
                "nchroms": len(chromsizes),
                "nbins": len(chroms),
                "nnz": len(counts),
                "sum": int(counts.sum()),
            }
        )


def write_fasta(path: Path, sequences: Mapping[str, bytes], width: int = 60) -> None:
    with path.open("wb") as file:
        for name, letters in sequences.items():
            file.write(f">{name}\n".encode())
            whole = len(letters) // width * width
            lines = np.frombuffer(letters, np.uint8, whole).reshape(-1, width)
            file.write(np.pad(lines, ((0, 0), (0, 1)), constant_values=ord("\n")).data)
            file.write(letters[whole:] + b"\n" if whole < len(letters) else b"")


def write_bigwig(
    path: Path, chromsizes: Mapping[str, int], intervals: Mapping[str, tuple[Array, Array, Array]]
) -> None:
    """Write starts, ends and values, sorted and not overlapping, for some of the chromosomes.

    The file has bedGraph sections and no zoom levels, and holds up to about 67 million intervals.
    """
    numbers = {name: number for number, name in enumerate(chromsizes)}
    items = {
        numbers[name]: _items(name, chromsizes[name], *intervals[name])
        for name in sorted(intervals, key=numbers.__getitem__)
    }
    blocks = list(_blocks(items))
    if not 0 < len(blocks) <= _LARGEST_NODE or len(numbers) > _LARGEST_NODE:
        raise ValueError("there are no intervals, or too many intervals or chromosomes")

    names = _chromosome_tree(chromsizes)
    names_at = _HEADER.size + _SUMMARY.size
    data_at = names_at + len(names)
    leaf, offset = bytearray(struct.pack("<BxH", 1, len(blocks))), data_at + 8
    for bounds, data in blocks:
        leaf += struct.pack("<4I2Q", *bounds, offset, len(data))
        offset += len(data)
    extent = (*blocks[0][0][:2], *blocks[-1][0][2:])
    inflated = 24 + _ITEMS_A_BLOCK * _ITEM.itemsize
    with path.open("wb") as file:
        file.write(_HEADER.pack(_BIGWIG, 4, 0, names_at, data_at, offset, _HEADER.size, inflated))
        file.write(_summary(np.concatenate(list(items.values()))))
        file.write(names + struct.pack("<Q", len(blocks)))
        file.writelines(data for _, data in blocks)
        sizes = (len(blocks), len(blocks))
        file.write(struct.pack("<IIQ4IQI4x", _BLOCK_TREE, *sizes, *extent, offset, 1))
        file.write(leaf + struct.pack("<I", _BIGWIG))


def _items(name: str, length: int, starts: Array, ends: Array, values: Array) -> Array:
    edges = np.concatenate(([0], np.column_stack((starts, ends)).ravel(), [length]))
    if np.any(np.diff(edges) < 0) or np.any(np.equal(starts, ends)):
        raise ValueError(f"the intervals of {name} are empty, overlap, or pass one of its ends")
    items = np.empty(len(starts), _ITEM)
    items["start"], items["end"], items["value"] = starts, ends, values
    return items


def _blocks(items: dict[int, Array]) -> Iterator[tuple[tuple[int, ...], bytearray]]:
    for number, rows in items.items():
        for k in range(0, len(rows), _ITEMS_A_BLOCK):
            block = rows[k : k + _ITEMS_A_BLOCK]
            start, end = int(block["start"][0]), int(block["end"][-1])
            header = struct.pack("<3I8xBxH", number, start, end, 1, len(block))
            yield (number, start, number, end), deflate.zlib_compress(header + block.tobytes())


def _chromosome_tree(chromsizes: Mapping[str, int]) -> bytes:
    rows = sorted((name.encode(), k, length) for k, (name, length) in enumerate(chromsizes.items()))
    width = max(len(name) for name, _, _ in rows)
    header = struct.pack(
        "<4IQ8xBxH", _CHROMOSOME_TREE, len(rows), width, 8, len(rows), 1, len(rows)
    )
    return header + b"".join(struct.pack(f"<{width}sII", *row) for row in rows)


def _summary(items: Array) -> bytes:
    items = items[~np.isnan(items["value"])]
    values, bases = items["value"].astype(np.float64), items["end"] - items["start"]
    extremes = (values.min(), values.max()) if len(values) else (0, 0)
    return _SUMMARY.pack(bases.sum(), *extremes, (values * bases).sum(), (values**2 * bases).sum())
