"""Bytes by offset."""

import os

import pytest

from hicserve.errors import UnreadableFileError
from hicserve.workers.readers.byte_source import LocalFile, local_sidecar, read_ranges
from tests.workers.readers.files import Memory


def test_a_read_is_whole_or_an_error(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "pread", raising=False)
    (tmp_path / "a").write_bytes(b"0123456789")
    file = LocalFile(tmp_path / "a")
    assert (file.size, file.read(3, 4), file.read(10, 0)) == (10, b"3456", b"")
    for offset, length in ((8, 3), (-1, 1), (0, -1), (0, 1 << 62), (1 << 64, 1)):
        with pytest.raises(UnreadableFileError, match="truncated or damaged"):
            file.read(offset, length)
    os.truncate(tmp_path / "a", 5)
    with pytest.raises(UnreadableFileError, match="truncated after"):
        file.read(3, 4)
    file.close()


def test_a_sidecar_that_is_no_file_is_absent(tmp_path):
    (tmp_path / "a.fai").write_bytes(b"rows")
    (tmp_path / "a.folder").mkdir()
    os.mkfifo(tmp_path / "a.pipe")
    sidecar = local_sidecar(tmp_path / "a")
    assert sidecar(".fai").read(0, 4) == b"rows"
    assert [sidecar(suffix) for suffix in (".gzi", ".folder", ".pipe")] == [None] * 3


def test_adjacent_ranges_are_one_read_of_bounded_size():
    source = Memory(b"0123456789" + bytes(9 << 20))
    pieces = read_ranges(source, [(1, 2), (3, 0), (3, 3), (7, 2), (0, 1)])
    assert list(map(bytes, pieces)) == [b"12", b"", b"345", b"78", b"0"]
    assert source.reads == [(1, 5), (7, 2), (0, 1)]
    assert len(list(read_ranges(source, [(k << 20, 1 << 20) for k in range(9)]))) == 9
    assert [length >> 20 for _, length in source.reads[3:]] == [4, 4, 1]
