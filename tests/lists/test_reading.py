"""From the bytes of a list to its pixels, in this process."""

import contextlib
import errno
import gzip
import itertools
import random
import re
from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hicserve._genome.bins import even_bins
from hicserve._memory.lru import Lru
from hicserve._store import Store
from hicserve.errors import LimitError, UnreadableFileError
from hicserve.workers.protocol.files import FileVersion
from hicserve.workers.protocol.lists import Frame, ListReading
from hicserve.workers.readers import kept_file
from hicserve.workers.readers.byte_source import LocalFile
from hicserve.workers.readers.interface import ReaderSettings
from hicserve.workers.readers.lists import file, frames, index, text
from hicserve.workers.readers.sources import open_file
from tests.lists.files import COLUMNS, ROWS, SIZES, body, draw, header
from tests.workers.readers.files import Memory, bgzip

CONTACTS = draw(0, 300)
PAIRS = header() + body(CONTACTS)
BED = "".join(f"chr1\t{10 * k}\t{10 * k + 10}\t{9 - k}\n" for k in range(4))


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Opens a list with small pieces, runs and blocks, so that a few rows make many of each."""
    folder, keys = tmp_path_factory.mktemp("lists"), itertools.count()

    @contextlib.contextmanager
    def open_list(content, sizes=SIZES, min_mapq=0, bed=BED, limit=1 << 30):
        path, key = folder / "x.pairs", str(next(keys))
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        store = Store(folder / "store", limit)
        store.count = lambda _: None  # a trim for each of thousands of lists takes too long
        settings = ReaderSettings(Lru(0), Lru(0), True, 1, unpacked=store)
        with contextlib.closing(open_file(FileVersion.of_path(str(path)), settings)) as listed:
            top = listed.contents("/").header
            frame = Frame(even_bins(top.chromsizes or sizes, 1))
            if top.binned:
                (folder / "x.bed").write_text(bed)
                with contextlib.closing(LocalFile(folder / "x.bed")) as source:
                    frame = frames.read_bin_table(source)
            patch.setattr(file.front_end, "fetch", lambda _: ListReading(frame, min_mapq))
            yield listed, key

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file, "_PIECE", 1000)
        patch.setattr(file, "_PIECES_AHEAD", 2)
        small = {"_RUN": 64, "_BLOCK": 4, "_BLOCKS_AT_ONCE": 7, "_BLOCKS_A_PIECE": 30}
        for name, value in small.items():
            patch.setattr(index, name, value)
        yield open_list


@pytest.fixture(scope="module")
def read(opened):
    """Gives a list's pixels in an area, and its rows' fates."""

    def read_list(content, resolution=1000, area=(0, 2**31, 0, 2**31), **how):
        with opened(content, **how) as (listed, key):
            pixels = {}
            for rows in listed.pixels(f"{key}/{resolution}").rows("count", area):
                owners = rows.first + np.arange(len(rows.starts) - 1).repeat(np.diff(rows.starts))
                for *place, value in zip(owners, rows.columns, rows.values, strict=True):
                    assert tuple(place) not in pixels
                    pixels[tuple(place)] = value
            fates = listed._index(key).rows.fates
        return pixels, {fate: count for fate, count in fates.items() if count}

    return read_list


def pixels_of(contacts, resolution=1000, sizes=SIZES):
    offsets = dict(zip(sizes, even_bins(sizes, resolution).offsets, strict=False))
    ends = (
        [offsets[c] + (x - 1) // resolution for c, x in (row[:2], row[2:4])] for row in contacts
    )
    return Counter(tuple(sorted(pair)) for pair in ends)


@given(
    st.data(), st.sampled_from([1, 7, 700, 2048, 30_001, 10**6]), st.randoms(use_true_random=True)
)
def test_ends_on_bin_edges_fall_in_their_bins_in_any_order_and_flip(read, data, size, shuffler):
    def end():
        name, length = shuffler.choice(list(SIZES.items()))
        edge = shuffler.choice([0, length, shuffler.randrange(length) // size * size])
        return name, min(max(edge + shuffler.choice([0, 1]), 1), length)

    # With its ends in one order or the other, so that no list happens to hold both.
    drawn = [sorted([end(), end()]) for _ in range(data.draw(st.integers(1, 200)))]
    flips = {repr(pair): shuffler.choice([1, -1]) for pair in drawn}
    contacts = [(*one, *two, 0, 0) for one, two in (pair[:: flips[repr(pair)]] for pair in drawn)]
    expected = pixels_of(contacts, size)
    assert read(body(contacts), size)[0] == expected
    edges = st.sampled_from([k + d for place in expected for k in place for d in (0, 1)])
    (lo, hi), (left, right) = (sorted([data.draw(edges), data.draw(edges)]) for _ in range(2))
    inside = {(i, j): n for (i, j), n in expected.items() if lo <= i < hi and left <= j < right}
    assert read(body(contacts), size, (lo, hi, left, right))[0] == inside


def test_a_genome_may_be_longer_than_32_bits(read):
    sizes = {"1": 9 * 10**9, "2": 2**33, "3": 5}
    contacts = draw(1, 90, sizes)
    assert read(body(contacts), 9973, sizes=sizes)[0] == pixels_of(contacts, 9973, sizes)


@pytest.mark.parametrize("layout", ROWS)
def test_each_layout_is_told_from_its_content(read, layout):
    assert read(body(CONTACTS, layout)) == (pixels_of(CONTACTS), {"kept": 300})
    if layout not in ("short", "dip-c"):
        good = [row for row in CONTACTS if min(row[4:]) >= 30]
        listed = COLUMNS * (layout == "pairs") + body(CONTACTS, layout)
        fates = {"kept": len(good), "low_mapq": 300 - len(good)}
        assert read(listed, min_mapq=30) == (pixels_of(good), fates)


SAVED = {
    "gzip": lambda data: gzip.compress(data[:999]) + gzip.compress(data[999:]),
    "bgzip": lambda data: bgzip(data, 500)[0],
    "windows": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "bgzip, then gzip": lambda data: bgzip(data[:999], 500)[0] + gzip.compress(data[999:]),
    "two joined": lambda data: data.replace(b"r#7\t", b"\xef\xbb\xbf%sr\t" % header().encode()),
    "leftovers of editors": lambda data: data.replace(b"r#7\t", b" \t \r\nr\t") + b"\x1a",
    "old mac": lambda data: data.replace(b"\n", b"\r"),
    "no last newline": lambda data: data[:-1],
    "blank lines and remarks": lambda data: (
        data.replace(b"\nr#7\t", b"\n\n# joined\nr#7\t") + b"\n"
    ),
    "spaces": lambda data: data.replace(b"\t", b"  "),
    "spaces in names": lambda data: data.replace(b"r#", b"read "),
    "empty cells": lambda data: re.sub(rb"(?m)^r#[1-9]\d*", b"", data),
    "too many names": lambda data: data.replace(b"mapq2", b"mapq2 sam1 sam2"),
    "names without #": lambda data: data.replace(b"#columns: ", b""),
    "no chr in the rows": lambda data: data.replace(b"\tchrM", b"\tMT").replace(b"\tchr", b"\t"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_list_as_people_save_it_gives_the_clean_result(read, way):
    assert read(SAVED[way](PAIRS.encode())) == (pixels_of(CONTACTS), {"kept": 300})


def test_dropped_rows_are_counted_by_reason(read):
    odd = ["!\t0\tchr1\t5\t+\t-\tNU\t\t", "chr1\t1\tchrUn\t5\t+\t-\tUU\t9\t9"]
    odd += [f"chr1\t1\tchr1\t5\t+\t-\t{kind}\t9\t9" for kind in ("DD", "dd")]
    fates = {"kept": 300, "unmapped": 1, "unknown_chromosome": 1, "duplicate": 2}
    assert read(PAIRS + "".join(f"x\t{row}\n" for row in odd)) == (pixels_of(CONTACTS), fates)


HUMAN = {f"chr{name}": 10**8 for name in [*range(1, 23), "X", "Y"]} | {"scaffold_9": 9000}
MOUSE = {name: length for name, length in HUMAN.items() if name[3:] not in ("20", "21", "22")}


def cell(*names, position=6 * 10**7):
    """Most rows are on chr1, and the other chromosomes have none."""
    return body([("chr1", 10**7, name, position, 0, 0) for name in [*names, *["chr1"] * 9]])


@pytest.mark.parametrize(
    ("sizes", "names"),
    [(HUMAN, ["23"]), (HUMAN, ["23", *HUMAN][:-1]), (MOUSE, ["20"]), (HUMAN, ["crh7"])]
    + [(HUMAN, [name, *list(HUMAN)[:23]]) for name in ("24", "chrYY")],
)
def test_a_chromosome_that_is_lost_under_another_name_is_an_error(read, sizes, names):
    with pytest.raises(UnreadableFileError, match=f"{names[0]}' matches no length"):
        read(cell(*names), sizes=sizes)


@pytest.mark.parametrize(
    ("sizes", "content"),
    [
        (HUMAN, cell("chrL", "phiX", "chrM", "chr1_KI270706v1_random", position=48_000)),
        (HUMAN, cell(*list(HUMAN)[:23]) + cell("E_coli", position=4_600_000)),
        (dict.fromkeys(["chr1", "chrX"], 10**8), cell("chr2", "chr3", "chr4", "chrY")),
    ],
    ids=["spike-ins in a sparse cell", "a female", "some chromosomes"],
)
def test_names_that_the_lengths_leave_out_are_dropped(read, sizes, content):
    assert read(content, sizes=sizes)[1]["unknown_chromosome"]


def mirrored(contacts):
    return contacts + [(b, y, a, x, p, q) for a, x, b, y, p, q in contacts]


def test_contacts_that_are_certainly_in_both_orders_count_once(read):
    assert read(body(mirrored(CONTACTS))) == (pixels_of(CONTACTS), {"kept": 300, "mirrored": 300})


CIS, TRANS = ([row for row in CONTACTS if (row[0] == row[2]) == cis] for cis in (True, False))
DIAGONAL = [("chr1", 5, "chr1", 5, 0, 0)]


@pytest.mark.parametrize(
    ("twice", "once"),
    [
        (TRANS, CIS + DIAGONAL),
        (2 * TRANS, CIS),
        (CIS, TRANS),
        (TRANS[:8], CIS),
        (CIS + TRANS[:2], []),
        (CIS, TRANS[:2]),
    ],
    ids=["trans", "doubled", "cis", "little trans", "all, two in trans", "all but two in trans"],
)
def test_cis_and_trans_may_each_be_in_both_orders(read, twice, once):
    fates = {"kept": len(twice + once), "mirrored": len(twice)}
    assert read(body(once + mirrored(twice))) == (pixels_of(twice + once), fates)


def test_duplicates_in_any_order_are_not_taken_for_both_orders(read):
    shuffler = random.Random(0)
    repeated = [shuffler.choice(mirrored([row])) for row in CONTACTS * 2]
    few, some = CIS + mirrored(TRANS[:2]), CIS + TRANS + mirrored(TRANS[:30])
    for contacts in (repeated, few, some, 2 * (CIS + mirrored(TRANS))):
        assert read(body(contacts)) == (pixels_of(contacts), {"kept": len(contacts)})


def test_a_deep_unflipped_list_is_not_taken_for_one_in_both_orders(read):
    contacts = draw(2, 3000, {"a": 12})
    assert read(body(contacts), 1, sizes={"a": 12})[0] == pixels_of(contacts, 1, {"a": 12})


def with_row(row):
    return PAIRS.replace("\nr#200\t", f"\n{row}\nr#200\t")


ROW = "x\tchr1\t1\tchr2\t{}\t+\t-\tUU\t9\t9"
BAD = {
    "line 207 has a position that is no": with_row(ROW.format("1e3")),
    "line 207 has a position": with_row(ROW.format(-4)),
    "line 207 has 30,002 on 'chr2', which is 1 to 30,001": with_row(ROW.format(30_002)),
    "line 207 has 0 on 'chr2'.*count from 0": with_row(ROW.format(0)),
    "has 50,001 on 'chr1'": with_row(ROW.format(3).replace("\t1\t", "\t50001\t")),
    "has 0 on 'chr1'": with_row(ROW.format(3).replace("\t1\t", "\t0\t")),
    "line 207 does not have the 10 columns": with_row("x\tchr1\t1\tchr2\t3"),
    "line 207 does not have": with_row(ROW.format(3) * 2),
    "line 307 is cut short": PAIRS + "x\tchr1\t1\tchr2\t3",
    "gzip data is truncated": gzip.compress(PAIRS.encode())[:-20],
    "gzip data is damaged": gzip.compress(PAIRS.encode())[:-8] + bytes(8),
    "the empty block that ends bgzip": bgzip(PAIRS.encode())[0][:-28],
    "that ends bgzip is missing": bgzip(PAIRS.encode())[0][:-28] + bytes(70_000),
    # A download in pieces leaves zeros. These join two rows into one of the right width.
    "zero byte at offset 192": re.sub(r"(?s)(?<=r#)0\t.*r#9(?=\t)", "\0" * 99, PAIRS),
    "zero byte at offset": PAIRS[:-1] + "\0" * 99,
    "not UTF-8 text": PAIRS.encode("utf-16"),
    "line 207 begins another list's header, which has other columns": with_row(
        COLUMNS.replace("pair_type", "frag1 pair_type")
    ),
    "line 207 begins another list's header, which has other lengths": with_row(
        header(SIZES | {"chr2": 30_002})
    ),
    "has other lengths": with_row(header(SIZES | {"chr3": 9})),
    "match no length, such as 'NC_": body(CONTACTS).replace("chr1", "NC_1").replace("chr2", "NC_2"),
    r"all of its rows are dropped \(300 duplicate": PAIRS.replace("UU", "DD"),
    "no rows, and no whole #columns: line": header()[:-9],
    "no rows.*cut short": header().removesuffix(COLUMNS),
    "nearly every cis contact in both orders": body(mirrored(CIS)[1:]),
    "nearly every trans contact in both": body(CIS + mirrored(TRANS)[1:]),
    "not so exactly": body([*mirrored(CONTACTS), ("chr1", 5, "chr1", 5, 0, 0)]),
    "bin numbers": header(dict.fromkeys(SIZES, 10**8)) + body(CONTACTS),
    "line 1 is no row of": "0 chr1 5 0 16 chr1 9 1 2.5\n",
    "column 'count'": "chrom1 pos1 chrom2 pos2 count\nchr1 5 chr1 9 3\n",
    "two lengths": "#chromsize: chr1 7\n" + PAIRS,
    "line 3 has an id that is not in": "9 9 1\n9 8 1\n9 10 1\n8 8 1\n",
    "line 2 is not two ids and a count": "9 9 1\n9 8\n",
    "both triangles, and they differ": "9 8 1\n8 9 2\n",
}


@pytest.mark.parametrize("words", BAD)
def test_a_bad_list_is_an_error_that_names_the_cause(read, words):
    with pytest.raises(UnreadableFileError, match=words):
        read(BAD[words])


@pytest.mark.parametrize("passing", [False, True])
def test_a_fault_of_the_content_is_found_once_for_all_who_share_a_store(
    opened, monkeypatch, passing
):
    builds, build = [], file.ListFile._build

    def counted(*arguments):
        builds.append(1)
        with monkeypatch.context() as patch:
            if passing:
                patch.setattr(LocalFile, "read_into", Mock(side_effect=OSError(errno.EIO, "disk")))
            yield from build(*arguments)

    monkeypatch.setattr(file.ListFile, "_build", counted)
    with opened(PAIRS + "x\n") as (listed, key):
        for _ in range(2):
            with pytest.raises(UnreadableFileError, match="disk" if passing else "line 307"):
                list(listed.prepare(key))
    assert len(builds) == 1 + passing


def test_a_matrix_follows_its_ids_and_counts_two_equal_triangles_once(read):
    expected = {(0, 0): 2, (0, 1): 0.5, (1, 3): 2**40}
    rows = f"9\t9\t2.000\n9\t8\t0.5\n6\t8\t{2**40}\n"
    assert read(rows)[0] == expected
    assert read(rows + f"8 9 0.5\n8 6 {2**40}") == (expected, {"kept": 3, "mirrored": 2})
    bed = BED.replace("chr1\t30\t40", "chr2\t0\t10")
    assert read(rows + f"8 6 {2**40}", bed=bed) == (expected, {"kept": 3, "mirrored": 1})


def test_a_table_of_bins_may_count_from_one():
    bins, _ = frames.read_bin_table(Memory(b"I 1 10 0\nI 11 20 1\nI 21 25 2\n"))
    assert (bins.resolution, bins.digest) == (10, even_bins({"I": 25}, 10).digest)


def test_lines_and_unpacked_sizes_have_limits(read, monkeypatch):
    monkeypatch.setattr(text, "LONGEST_LINE", 5000)
    with pytest.raises(LimitError, match=r"a line of over 5 ?kB"):
        read(with_row("x" * 9000))
    monkeypatch.setattr(text, "_MOST_UNPACKED", 10**5)
    monkeypatch.setattr(file, "_PIECE", 1 << 16)
    with pytest.raises(LimitError, match="over 200 times its size"):
        read(gzip.compress(PAIRS.encode() + b"\n" * 10**7))


def test_an_index_without_room_is_refused_early_with_its_size(opened, monkeypatch):
    content = header() + body(draw(3, 5000))
    with opened(content) as (listed, key):
        blocks = listed._index(key)._table[:, index.LENGTH].sum()

    def refusal(**how):
        shares = []
        with opened(content, **how) as (listed, key), pytest.raises(LimitError) as refused:
            shares.extend(listed.prepare(key))
        assert 0 < shares[-1] < 0.1
        return str(refused.value)

    needed = float(re.search(r"needs about ([\d.]+) ?kB", refusal(limit=10_000))[1])
    assert needed * 1000 == pytest.approx(blocks, rel=0.3)
    usage = kept_file.shutil.disk_usage(".")._replace(free=kept_file._SPARE_ROOM + 5000)
    monkeypatch.setattr(kept_file.shutil, "disk_usage", lambda _: usage)
    assert re.search("needs about .* No space", refusal())


def plainly_read(data):
    """The contacts of a list with `header`, by the simplest reading."""
    contacts = []
    for line in re.split(rb"[\r\n]", data):
        if line.strip(b"\t") and not line.startswith(b"#"):
            _, a, x, b, y, _, _, kind, *_ = [*line.decode(errors="replace").split("\t"), *[""] * 8]
            a, b = (even_bins(SIZES, 1).chromosomes.find(name) for name in (a, b))
            if None not in (a, b) and kind.upper() != "DD":
                contacts.append(([*SIZES][a], int(x), [*SIZES][b], int(y)))
    return contacts


def test_a_damaged_list_gives_what_it_says_or_a_typed_error(read):
    fuzz, outcomes = random.Random(0), Counter()
    first, rest = header() + body(CONTACTS[:1]), body(CONTACTS[1:40]).encode()
    for _ in range(600):
        layout = fuzz.choice(["pairs", fuzz.choice([*ROWS, "matrix"])])
        whole = "9 9 1\n8 7 2.5\n" * 5 if layout == "matrix" else body(CONTACTS[:20], layout)
        data = bytearray(rest if layout == "pairs" else whole.encode())
        for _ in range(fuzz.randint(1, 3)):
            at, byte = fuzz.randrange(len(data)), fuzz.choice(b"\t\n\r #!,-09\0\xff")
            data[at : at + fuzz.choice([0, 1, 1, 30])] = bytes([byte]) * fuzz.choice([0, 1, 1, 25])
        content = first.encode() * (layout == "pairs") + data
        try:
            pixels, fates = read(content)
        except UnreadableFileError:
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        if layout == "pairs":
            assert pixels == pixels_of(plainly_read(content))
        elif layout != "matrix":
            assert sum(pixels.values()) == fates["kept"]
    assert min(outcomes["read"], outcomes["refused"]) > 100
