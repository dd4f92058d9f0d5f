"""A writer of .hic files in every version and block form. It needs numpy alone."""

import itertools
import struct
import zlib
from typing import NamedTuple

import numpy as np


class Form(NamedTuple):
    """How a block is stored. What does not fit a narrow type gets a wide one anyway."""

    dense: bool = False
    floats: bool = False
    wide_x: bool = False
    wide_y: bool = False


FORMS = [Form(*flags) for flags in itertools.product([False, True], repeat=4)]


def write(path, chromsizes, levels, **options):
    path.write_bytes(encode(chromsizes, levels, **options))
    return path


def encode(
    chromsizes,
    levels,
    version=9,
    vectors=None,
    side=1000,
    forms=FORMS[:1],
    depth_base=None,
    fragments=False,
    strays=False,
    overview="All",
    points_to_vectors=True,
    attributes=(),
    pack=zlib.compress,
):
    """A file's bytes.

    `levels` maps a resolution to the rows, columns and counts of an upper triangle, in global
    bins. `vectors` maps a resolution and a name to divisors for all bins; a chromosome whose
    divisors are all NaN gets no vector. Blocks take `forms` in turn. `fragments` puts a FRAG
    level of the same size, with other values, before each level. `strays` adds records past the
    chromosomes' ends.
    """
    size, value = ("q", "f") if version >= 9 else ("i", "d")
    units = ["FRAG", "BP"] if fragments else ["BP"]
    lengths, first_id = np.array(list(chromsizes.values())), int(bool(overview))
    offsets = {r: np.append(0, np.cumsum(-(-lengths // r))) for r in levels}
    forms, data = itertools.cycle(forms), bytearray()

    def put(form, *values):
        data.extend(struct.pack("<" + form, *values))

    def text(*words):
        data.extend(b"".join(word.encode() + b"\0" for word in words))

    put("4siq", b"HIC", version, 0)
    text("toy")
    pointer_at = len(data)
    put("16x" * (version >= 9))
    attributes = dict(attributes) | ({} if depth_base is None else {"v9-depth-base": depth_base})
    put("i", len(attributes))
    text(*map(str, itertools.chain(*attributes.items())))
    listed = ({overview: int(lengths.sum()) // 1000} if overview else {}) | dict(chromsizes)
    put("i", len(listed))
    for name, length in listed.items():
        text(name)
        put(size, length)
    put(f"{1 + len(levels)}i", len(levels), *sorted(levels, reverse=True))
    put(*((f"{1 + len(levels)}i", len(levels), *levels) if fragments else ("i", 0)))
    for length in listed.values() if fragments else ():
        put("3i", 2, length // 2, length)

    def put_blocks(x, y, counts, columns, rotated):
        numbers = block_numbers(x, y, side, columns, (depth_base or 2) if rotated else None)
        order = np.lexsort((x, y, numbers))
        numbers, starts = np.unique(numbers[order], return_index=True)
        for number, some in zip(numbers.tolist(), np.split(order, starts[1:]), strict=False):
            block = pack(_block(version, x[some], y[some], counts[some], next(forms)))
            yield struct.pack("<iqi", number, len(data), len(block))
            data.extend(block)

    split = {r: _by_pair(offsets[r], *levels[r]) for r in levels}
    records = {}
    for i, j in sorted(set().union(*split.values())):
        record = struct.pack("<3i", i + first_id, j + first_id, len(levels) * len(units))
        for unit, r in itertools.product(units, levels):
            x, y, counts = split[r].get((i, j), np.zeros((3, 0), int))
            n_x, n_y = np.diff(offsets[r])[[i, j]]
            if strays:
                x, y = np.append(x, [0, n_x]), np.append(y, [n_y, n_y + 1])
                counts = np.append(counts, [7, 9])
            columns = int(max(n_x, n_y)) // side + 1
            rotated = i == j and version >= 9
            entries = [*put_blocks(x, y, counts + (unit == "FRAG"), columns, rotated)]
            fields = 0, counts.sum(), r, side, columns, len(entries)
            record += unit.encode() + struct.pack("<xif12x4i", *fields) + b"".join(entries)
        records[f"{i + first_id}_{j + first_id}"] = len(data), len(record)
        data.extend(record)

    def put_expected(keys):
        put("i", len(keys))
        for *words, r in keys:
            text(*words)
            count = min(int(np.diff(offsets[r]).max()), 100_000)
            put("i" + size, r, count)
            data.extend(np.ones(count, "<" + value).tobytes())
            put("ii" + value, 1, first_id, 1)

    footer_at = len(data)
    put(size + "i", 0, len(records))
    for key, place in sorted(records.items()):
        text(key)
        put("qi", *place)
    put_expected(list(itertools.product(units, levels)))
    struct.pack_into("<q", data, 8, footer_at)
    struct.pack_into("<" + size, data, footer_at, len(data) - footer_at - struct.calcsize(size))
    if vectors is None:
        return bytes(data)

    put_expected([(name, unit, r) for unit in units for r, name in vectors])
    stored = []
    for unit, (r, name) in itertools.product(units, vectors):
        for number, part in enumerate(np.split(vectors[r, name], offsets[r][1:-1]), first_id):
            if not np.isnan(part).all():
                key = name.encode() + struct.pack("<xi", number) + unit.encode()
                body = (np.append(part, 0) + (unit == "FRAG")).astype("<" + value).tobytes()
                stored.append((key, r, struct.pack("<" + size, len(part) + 1) + body))
    index_at = len(data)
    at = index_at + 4 + sum(len(key) + struct.calcsize("<xiq" + size) for key, _, _ in stored)
    if version >= 9 and points_to_vectors:
        struct.pack_into("<qq", data, pointer_at, index_at, at - index_at)
    put("i", len(stored))
    for key, r, body in stored:
        put(f"{len(key)}sxiq{size}", key, r, at, len(body))
        at += len(body)
    return bytes(data) + b"".join(body for _, _, body in stored)


def _by_pair(offsets, rows, columns, counts):
    rows, columns, counts = map(np.asarray, (rows, columns, counts))
    i, j = (offsets.searchsorted(bins, "right") - 1 for bins in (rows, columns))
    order = np.argsort(i * len(offsets) + j, kind="stable")
    pairs = {}
    for some in np.split(order, 1 + np.flatnonzero(np.diff(i[order]) | np.diff(j[order]))):
        for a, b in zip(i[some[:1]].tolist(), j[some[:1]].tolist(), strict=True):
            pairs[a, b] = rows[some] - offsets[a], columns[some] - offsets[b], counts[some]
    return pairs


def block_numbers(x, y, side, columns, base):
    if base is None:
        return y // side * columns + x // side
    sides = np.abs(x - y) / np.sqrt(2) / side
    depth = sides / -base if base < 0 else np.log(1 + sides) / np.log(max(base, 2))
    return depth.astype(int) * columns + (x + y) // 2 // side


def _block(version, x, y, counts, form):
    """The records are sorted by y, then x."""
    if version == 6:
        records = np.rec.fromarrays([x, y, counts], "<i4,<i4,<f4")
        return struct.pack("<i", len(x)) + records.tobytes()
    head = struct.pack("<3i", len(x), x.min(), y.min())
    x, y = x - x.min(), y - y.min()
    floats = form.floats or bool(np.any(counts % 1) or np.abs(counts).max() > 32767)
    wide = [
        version >= 9 and bool(w or k.max() >= 32767) for w, k in zip(form[2:], (x, y), strict=True)
    ]
    head += bytes([floats, *wide * (version >= 9)])
    value_type = "<f4" if floats else "<i2"
    if form.dense:
        width = x.max() + 1
        cells = np.full(y[-1] * width + x[-1] + 1, np.nan if floats else -32768, value_type)
        cells[y * width + x] = counts
        return head + struct.pack("<Bih", 2, len(cells), width) + cells.tobytes()
    x_type, y_type = ("<i4" if flag else "<i2" for flag in wide)
    ys, starts, lengths = np.unique(y, return_index=True, return_counts=True)
    records = np.rec.fromarrays([x, counts], f"{x_type},{value_type}")
    rows = np.rec.fromarrays([ys, lengths], f"{y_type},{x_type}")
    places = (starts * records.itemsize // 2).repeat(rows.itemsize // 2)
    words = np.insert(np.frombuffer(records, "<u2"), places, np.frombuffer(rows, "<u2"))
    return head + b"\1" + np.array(len(ys), y_type).tobytes() + words.tobytes()
