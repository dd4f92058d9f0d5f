"""One stitcher's tiles as bytes, for another to join.

A part is a line that names the format, a line of JSON, the tiles' table as npy, and their values.
"""

import json
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from hicserve._arrays import Ints
from hicserve._predictions.tiles import Tile
from hicserve.errors import StateError

_MARK = b"hicserve tiles 1\n"


def write_part(file: BinaryIO, header: dict[str, Any], table: Ints, tiles: Iterator[Tile]) -> None:
    file.write(_MARK + json.dumps(header).encode() + b"\n")
    np.save(file, table)
    for _, _, values in tiles:
        file.write(values.astype(f"<f{values.itemsize}", copy=False).tobytes())


def read_part(file: BinaryIO, name: str) -> tuple[dict[str, Any], Iterator[Tile]]:
    damaged = StateError(f"{name} is no whole part. Give a file that Stitcher.save wrote.")
    if file.read(len(_MARK)) != _MARK:
        raise damaged
    try:
        header, table = json.loads(file.readline()), np.load(file)
    except (ValueError, EOFError):
        raise damaged from None

    def tiles() -> Iterator[Tile]:
        for row in table:
            top, bottom, left, right, itemsize, _ = row.tolist()
            data = file.read(wanted := (bottom - top) * (right - left) * itemsize)
            if len(data) != wanted:
                raise damaged
            values = np.frombuffer(data, f"<f{itemsize}").astype(f"f{itemsize}", copy=False)
            yield top, left, values.reshape(bottom - top, -1)

    return header, tiles()
