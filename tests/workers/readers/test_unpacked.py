"""The copy of a plain gzip genome in the cache folder."""

import gzip
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from hicserve.errors import LimitError
from hicserve.workers.readers.dna import open_genome, unpacked
from tests.workers.readers.files import Memory, everything, fasta, random_dna, sidecars

SEQUENCES = {"a": random_dna(np.random.default_rng(0), 1_500_000)}
DATA = gzip.compress(fasta(SEQUENCES), 1)

# Unpacks into each folder in turn, and in the middle of each waits for a line.
UNPACKER = """
import sys
from pathlib import Path
from hicserve.workers.readers.byte_source import LocalFile
from hicserve.workers.readers.dna.unpacked import Unpacked
for folder in sys.argv[2:]:
    once = [1]
    Unpacked(LocalFile(sys.argv[1]), Path(folder), "1", lambda: once and once.pop() and input("?"))
"""


def opened(folder, index=None, data=DATA, **options):
    return open_genome(
        Memory(data), sidecars(), index, cache_dir=folder, **{"version": "1"} | options
    )


def test_one_process_unpacks_and_another_takes_over_if_it_dies(tmp_path, monkeypatch):
    (tmp_path / "g.gz").write_bytes(DATA)
    shared, left = tmp_path / "shared", tmp_path / "left"
    command = [sys.executable, "-c", UNPACKER, tmp_path / "g.gz", shared, left]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.read(1) == b"?"
        source, lines = Memory(DATA), [b"\n"]
        copy = unpacked.Unpacked(
            source, shared, "1", lambda: lines and other.stdin.write(lines.pop())
        )
        assert (copy.read(0, copy.size), source.reads) == (fasta(SEQUENCES), [])
        assert other.stdout.read(1) == b"?"
        other.kill()
    assert [path.suffix for path in (*shared.iterdir(), *left.iterdir())] == [
        ".unpacked",
        ".partial",
    ]
    monkeypatch.setattr(unpacked, "_ABANDONED_AFTER", 0.1)
    assert everything(opened(left)) == SEQUENCES
    assert [path.suffix for path in left.iterdir()] == [".unpacked"]


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset % path.stat().st_size)
        file.write(data)


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: shutil.rmtree(path.parent),
        lambda path: os.truncate(path, 0),
        lambda path: os.truncate(path, 700_000),
        lambda path: overwrite(path, 700_000, b"ACGTACGT"),
        lambda path: overwrite(path, -20, b"\xff\xff"),
        lambda path: overwrite(path, -8, b"\xff\xff"),
    ],
    ids=["deleted", "emptied", "truncated", "bases", "checksums", "size"],
)
def test_a_damaged_copy_is_made_again(harm, tmp_path):
    before = opened(tmp_path / "cache")
    harm(*(tmp_path / "cache").iterdir())
    assert everything(before) == SEQUENCES
    opened(tmp_path / "cache").close()
    harm(*(tmp_path / "cache").iterdir())
    assert everything(opened(tmp_path / "cache", before.index)) == SEQUENCES


def test_a_copy_is_never_another_versions(tmp_path):
    old, new = (gzip.compress(b">a\n" + bases, 0) for bases in (b"AAAA", b"CCCC"))
    opened(tmp_path, data=old).close()
    (old_copy,) = tmp_path.iterdir()
    assert everything(opened(tmp_path, data=new, version="2")) == {"a": b"CCCC"}
    old_copy.replace(*set(tmp_path.iterdir()) - {old_copy})
    assert everything(opened(tmp_path, data=new, version="2")) == {"a": b"CCCC"}


def test_clearing_the_folder_during_the_work_costs_only_time(tmp_path):
    beats = []

    def clear_once():
        beats.extend(tmp_path.glob("cache/*.partial"))
        if len(beats) == 2:
            shutil.rmtree(tmp_path / "cache")

    assert everything(opened(tmp_path / "cache", progress=clear_once)) == SEQUENCES
    assert len(beats) > 3


def test_no_room_or_no_folder_is_named_and_leaves_nothing(tmp_path, monkeypatch):
    with pytest.raises(LimitError, match=r"Set a cache folder.*bgzip"):
        opened(None)
    (tmp_path / "file").touch()
    with pytest.raises(LimitError, match="choose another cache folder"):
        opened(tmp_path / "file/cache")
    monkeypatch.setattr(unpacked, "_SPARE_ROOM", 1 << 62)
    with pytest.raises(LimitError, match="No space left"):
        opened(tmp_path / "cache")
    assert list((tmp_path / "cache").iterdir()) == []


def test_a_repair_that_finds_no_room_is_tried_again(tmp_path, monkeypatch):
    genome = opened(tmp_path)
    overwrite(*tmp_path.iterdir(), 700_000, b"ACGTACGT")
    monkeypatch.setattr(unpacked, "_SPARE_ROOM", 1 << 62)
    with pytest.raises(LimitError, match="No space left"):
        everything(genome)
    monkeypatch.undo()
    assert everything(genome) == SEQUENCES
