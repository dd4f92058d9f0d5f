"""Damaged genomes and tracks give a result or a named error, in little memory.

For a long run, set FUZZ_CASES, with NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR.
"""

import gzip
import os
import shutil
import tracemalloc

import numpy as np
import pysam
import pytest

from hicserve.errors import UnreadableFileError
from hicserve.workers.readers.bigwig import BigWig
from hicserve.workers.readers.dna import genome as opening
from hicserve.workers.readers.dna import open_genome
from tests.workers.readers import files
from tests.workers.readers.files import Memory, everything, sidecars

CASES = int(os.environ.get("FUZZ_CASES", 100))
SEQUENCES = {
    f"chr{n}": files.random_dna(np.random.default_rng(n), n) for n in (1, 120, 2999, 37, 400)
}
TEXT = files.fasta(SEQUENCES, description=b" x")
BGZIP, GZI = files.bgzip(TEXT, 300)
SIZES = {"a": 200_000, "b": 900, "c": 50, "d": 70_000}
SECTIONS = {
    name: files.random_sections(np.random.default_rng(n), n, 4, 6) for name, n in SIZES.items()
}
NUMBERS = [0, 1, 255, 0xFFFF, 1 << 31, (1 << 31) - 1, (1 << 32) - 1, 1 << 63, (1 << 64) - 1]


def damage(rng, sound):
    data = bytearray(sound)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, size = int(rng.integers(len(data))), int(rng.choice([1, 2, 4, 8, 40]))
        match int(rng.integers(7)):
            case 0:
                data[at] ^= 1 << int(rng.integers(8))
            case 1:
                data[at : at + size] = rng.bytes(size)
            case 2:
                number = [*NUMBERS, at, len(data)][rng.integers(len(NUMBERS) + 2)]
                data[at : at + size] = number.to_bytes(40, "little")[:size]
            case 3:
                data[at : at + size] = sound[rng.integers(len(sound)) :][:size]
            case 4:
                data[at] = b"\n\r\t >0123456789"[rng.integers(15)]
            case 5:
                data[at:at] = sound[rng.integers(len(sound)) :][:size]
            case 6:
                del data[at + 1 : at + 1 + rng.choice([size, len(data)])]
    return bytes(data)


def outcomes(sound, read):
    """What `read` makes of each damaged file. None stands for a refusal."""
    read(sound)
    tracemalloc.start()
    try:
        for case in range(CASES):
            data = damage(np.random.default_rng([case, len(sound)]), sound)
            tracemalloc.clear_traces()
            try:
                result = read(data)
            except UnreadableFileError:
                result = None
            assert tracemalloc.get_traced_memory()[1] < 16 << 20, case
            yield result
    finally:
        tracemalloc.stop()


def read_genome(data, **beside):
    return everything(open_genome(Memory(data), sidecars(**beside)))


@pytest.fixture
def fai(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "_WORTH_A_SIDECAR", 0)
    (tmp_path / "g.fa").write_bytes(TEXT)
    pysam.faidx(str(tmp_path / "g.fa"))
    return (tmp_path / "g.fa.fai").read_bytes()


def test_a_damaged_fai_changes_nothing(fai):
    assert all(found == SEQUENCES for found in outcomes(fai, lambda d: read_genome(TEXT, fai=d)))


def test_a_damaged_gzi_never_gives_wrong_bases(fai):
    for found in outcomes(GZI, lambda data: read_genome(BGZIP, gzi=data, fai=fai)):
        assert found in (SEQUENCES, None)


@pytest.mark.parametrize("indexed", [False, True])
def test_damaged_bgzip_never_gives_wrong_bases(indexed, fai, tmp_path):
    beside = sidecars(fai=fai, gzi=GZI) if indexed else sidecars()
    for found in outcomes(BGZIP, lambda data: read_zipped(data, beside, tmp_path / "cache")):
        assert found in (SEQUENCES, None)


def test_damaged_gzip_never_gives_wrong_bases(tmp_path):
    sound = gzip.compress(TEXT, mtime=0)
    for found in outcomes(sound, lambda data: read_zipped(data, sidecars(), tmp_path / "cache")):
        assert found in (SEQUENCES, None)


def read_zipped(data, beside, folder):
    shutil.rmtree(folder, ignore_errors=True)
    genome = open_genome(Memory(data), beside, cache_dir=folder, version="1")
    try:
        return everything(genome)
    finally:
        genome.close()


def test_edited_fasta_gives_what_it_holds_whatever_its_old_fai_says(fai):
    def read(data):
        records = data.replace(b"\r", b"\n").lstrip()[1:].split(b"\n>")
        parts = (record.partition(b"\n") for record in records)
        found = read_genome(data)
        assert found == {
            head.split()[0].decode(): b"".join(rest.split()) for head, _, rest in parts
        }
        assert read_genome(data, fai=fai) == found
        return found

    assert {found is None for found in outcomes(TEXT, read)} == {False, True}


@pytest.mark.parametrize(("order", "version"), [("<", 0), (">", 1)])
def test_damaged_2bit_gives_bases_or_an_error(order, version):
    sound = files.two_bit({name: bases[:120] for name, bases in SEQUENCES.items()}, order, version)
    for found in outcomes(sound, read_genome):
        assert found is None or set(b"".join(found.values())) <= set(b"ACGTNacgtn")


@pytest.mark.parametrize(("order", "compress"), [("<", True), ("<", False), (">", False)])
def test_damaged_bigwig_gives_values_or_an_error(order, compress):
    def read(data):
        track = BigWig(Memory(data))
        for chrom, length in track.chromsizes.items():
            for start, resolution, bins in ((-5, 1, 70_000), (length - 200_000, 999, 202)):
                padded = np.full(bins + 40, 7, np.float32)
                track.means(chrom, start, resolution, 0, padded[20:-20][:: -1 if compress else 1])
                assert (padded[:20] == 7).all()
                assert (padded[-20:] == 7).all()
        return track

    sound = files.bigwig(SIZES, SECTIONS, order, compress)
    assert {found is None for found in outcomes(sound, read)} == {False, True}
