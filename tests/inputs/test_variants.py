"""A VariantLoader's windows, against bcftools and against slices of text."""

import gzip
import os
import pickle
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import torch

import hicserve
from hicserve import DNA, Edit, Labels, Tracks, VariantLoader, errors
from tests.inputs.conftest import SIZES
from tests.inputs.vcfs import (
    CODES,
    HEADER,
    consensus,
    mirrored,
    needs_bcftools,
    padded,
    random_row,
    spelt,
    write_vcf,
)

LETTERS = {"dna": DNA("human", **CODES)}


@pytest.fixture(scope="module")
def genome(oracle):
    return {name: oracle.letters("human.fa", name, 0, size) for name, size in SIZES.items()}


def whole(client, variants, length=40, inputs=LETTERS, **options):
    options = {"as_tensor": False} | options
    (batch,) = VariantLoader(client, variants, length, inputs, 1000, **options)
    return batch


def both(batch):
    return [list(map(spelt, side["dna"])) for side in (batch.ref, batch.alt)]


@needs_bcftools
@pytest.mark.parametrize("length", [41, 600])
def test_each_allele_is_what_bcftools_makes_of_it(served, genome, tmp_path, length):
    rng, bases = np.random.default_rng(length), genome["chrM"]
    places = [1, 1, 2, 414, 415, 415, *rng.integers(1, 415, 24)]
    rows = [random_row(rng, "chrM", bases, pos) for pos in places]
    batch = whole(served, write_vcf(tmp_path / "all.vcf", rows), length)
    single = [(k, *row[:3], alt, row[4]) for k, row in enumerate(rows) for alt in row[3].split(",")]
    assert batch.variants[["row", "alt"]].to_numpy().tolist() == [[r[0], r[4]] for r in single]
    for (_, *row), ref, alt in zip(single, *both(batch), strict=True):
        (changed,) = consensus(write_vcf(tmp_path / "one.vcf", [row]), [("chrM", 0, bases)])
        shared = 1 if row[3] == "<DEL>" else len(os.path.commonprefix(row[2:4]))  # noqa: RUF071
        start = row[1] - 1 + shared - length // 2
        assert (ref, alt) == tuple(padded(own, start, start + length) for own in (bases, changed))


@pytest.mark.parametrize("size", [1, 7, 300])
def test_structural_variants_and_edits(served, genome, tmp_path, size):
    bases, end = genome["chr2"], 10 + size
    left, span, right = bases[:10], bases[10:end], bases[end:]
    cases = [
        ("delete", "<DEL:ME>", f"SVLEN=-{size}", ""),
        ("invert", "<INV>", f"END={end};SVLEN=0", mirrored(span)),
        ("duplicate", "<DUP:TANDEM>", f"END={end};SVLEN={size + 3}", span * 2),
        ("duplicate", "<DUP>", f"END=10;SVLEN={size}", span * 2),
    ]
    vcf = write_vcf(tmp_path / "a.vcf", [("2", 10, "N", *case[1:3]) for case in cases])
    edits = [Edit(f"chr2:10-{end}", case[0]) for case in cases]
    expected = [padded(left + case[3] + right, -10, 30) for case in cases]
    for variants in (vcf, edits):
        assert both(whole(served, variants)) == [[padded(bases, -10, 30)] * 4, expected]
    written = [
        Edit(("chr2", 10, end), "a" * size),
        Edit(("chr2", 10, end, "-"), "AAC"),
        Edit(hicserve.Point("chr2", 10, 10), "G" * size),
    ]
    middles = ["A" * size, "GTT", "G" * size + span]
    assert both(whole(served, written))[1] == [padded(left + m + right, -10, 30) for m in middles]


def test_each_allele_of_a_row_has_its_own_length(served, tmp_path):
    vcf = write_vcf(tmp_path / "a.vcf", [("chr1", 50, "N", "<DEL>,<DUP>", "END=59;SVLEN=4,9")])
    assert whole(served, vcf).variants["end"].tolist() == [54, 59]


def test_a_shuffle_keeps_the_bases_and_follows_the_seed(served, genome):
    edits = [Edit("chr1:500-530", "shuffle")] * 2
    (ref, _), (one, two) = both(whole(served, edits, 100))
    assert (one[:50], sorted(one[50:80]), one[80:]) == (ref[:50], sorted(ref[50:80]), ref[80:])
    assert len({ref, one, two, both(whole(served, edits, 100, seed=1))[1][0]}) == 4
    assert both(whole(served, edits, 20))[1] == [one[40:60], two[40:60]]


def test_breakends_in_four_orientations(served, genome, tmp_path):
    a, b = genome["chr1"], genome["chr2"]
    t = a[99]
    # As the VCF specification spells them.
    cases = [
        (f"{t}%s[chr2:500[", "+-", lambda new: a[:100] + new + b[499:]),
        (f"{t}%s]chr2:500]", "++", lambda new: a[:100] + new + mirrored(b[:500])),
        (f"]chr2:500]%s{t}", "-+", lambda new: b[:500] + new + a[99:]),
        (f"[chr2:500[%s{t}", "--", lambda new: mirrored(b[499:]) + new + a[99:]),
    ]
    for alt, strands, joined in cases:
        rows = [("chr1", 100, t, alt % new) for new in ("AAC", "")]
        rows.append(("chr1", 100, "N", "<TRA>", f"CHR2=chr2;END=500;STRANDS={strands}"))
        batch = whole(served, write_vcf(tmp_path / "a.vcf", rows))
        turn, at = (str, 100) if strands[0] == "+" else (mirrored, len(a) - 99)
        texts = [a, *map(joined, ("AAC", "", ""))]
        ref, *alts = (turn(text)[at - 20 : at + 20] for text in texts)
        assert both(batch) == [[ref] * 3, alts]
        assert set(batch.variants["strand"]) == {strands[0]}


@pytest.mark.parametrize(
    "options",
    [{}, {"channels_last": True, "dtype": "float16"}, {"channels": "TG", "unknown": 0.25}],
)
def test_new_bases_are_encoded_as_the_genomes_are(served, genome, options):
    """Bases are written over themselves. The flank holds the end of the inversion."""
    edits = [Edit("chr1:500-600", genome["chr1"][500:600]), Edit("chr1:500-525", "invert")]
    inputs = {"wide": DNA("human", flank=10, offset=3, **options), "dna": DNA("human", **options)}
    batch = whole(served, edits, 40, inputs, as_tensor=True)
    long = whole(served, edits, 80, inputs, as_tensor=True, device="cpu")
    axis = -2 if options.get("channels_last") else -1
    assert torch.equal(batch.inputs["wide"], long.inputs["dna"].narrow(axis, 13, 60))
    assert [torch.equal(batch.ref["dna"][k], batch.alt["dna"][k]) for k in (0, 1)] == [True, False]


# Each with the bases of chr1 that it leaves, where -1 is an inserted one.
AT = np.arange(SIZES["chr1"])
MOVES = [
    (Edit("chr1:100-113", "delete"), [AT[:100], AT[113:]]),
    (Edit("chr1:100-137", "invert"), [AT[:100], AT[136:99:-1], AT[137:]]),
    (Edit("chr1:100-124", "duplicate"), [AT[:124], AT[100:]]),
    (Edit("chr1:100-103", "A" * 27), [AT[:100], [-1] * 27, AT[103:]]),
    (Edit("chr1:100-103", "AAA"), [AT]),
    (Edit("chr1:100-900", "invert"), [AT[:100], AT[899:99:-1]]),
]


def test_tracks_and_labels_follow_the_bases(served, oracle):
    peaks, loops = (
        [("chr1", 95, 104), ("chr1", 120, 141)],
        [(110, 118, 133, 150), (70, 75, 101, 102)],
    )
    inputs = {
        "mean": Tracks("one", resolution=10, missing=2),
        "max": Tracks("one", resolution=10, missing=20, stat="max"),
        "base": Tracks("one", missing=np.nan),
        "peaks": Labels(peaks, 10),
        "loops": Labels([(("chr1", a, b), ("chr1", c, d)) for a, b, c, d in loops], 10),
    }
    batch = whole(served, [edit for edit, _ in MOVES], 120, inputs)
    signal = np.append(oracle.means("one.bw", "chr1", 0, 1000, missing=np.nan), np.nan)
    for k, (_, parts) in enumerate(MOVES):
        for side, at in ((batch.ref, AT[40:160]), (batch.alt, np.concatenate(parts)[40:160])):
            bins = at.reshape(12, 10)

            def within(start, end, bins=bins):
                return (bins >= start) & (bins < end)

            pairs = sum(np.outer(within(*p[:2]).any(1), within(*p[2:]).any(1)) for p in loops)
            expected = {
                "mean": np.nan_to_num(signal[bins], nan=2).mean(1),
                "max": np.nan_to_num(signal[bins], nan=20).max(1),
                "base": signal[at],
                "peaks": sum(within(*peak[1:]) for peak in peaks).mean(1),
                "loops": pairs + pairs.T > 0,
            }
            for name, values in expected.items():
                np.testing.assert_allclose(side[name][k, 0], values, rtol=1e-6, err_msg=name)


def test_an_inversion_turns_the_strands_of_labels(served):
    motifs = pd.DataFrame({"chrom": "chr1", "start": [100, 90], "end": [104, 92]})
    inputs = LETTERS | {"x": Labels(motifs.assign(strand=["+", "-"]), 10, by="strand")}
    batch = whole(served, [Edit("chr1:100-113", "invert")], 40, inputs)
    np.testing.assert_allclose(batch.alt["x"][0], [[0, 0, 0, 0], [0, 0.2, 0.1, 0.3]])


@pytest.mark.parametrize("crop", [0, 2])
def test_aligned_maps_of_composition_are_equal_wherever_both_exist(served, crop):
    def model(dna):
        share = (dna[:, 1] + dna[:, 2]).reshape(len(dna), 16, 50).mean(-1)[:, crop : 16 - crop]
        return (share[:, :, None] + 3 * share[:, None, :])[:, None]

    edits = [Edit("chr1:1000-1150", action) for action in ("delete", "invert", "duplicate")]
    edits.append(Edit(hicserve.Point("chr1", 1000, 1000), "G" * 100))
    batch = whole(served, edits, 800, {"dna": DNA("human")}, as_tensor=True)
    before, after = model(batch.ref["dna"]), model(batch.alt["dna"].requires_grad_())
    ref, alt = batch.align(before, after, resolution=50)
    known, bins = alt.isfinite(), 16 - 2 * crop
    lost = [np.flatnonzero(~own[0].diagonal()).tolist() for own in known]
    deleted = [8 - crop, 9 - crop, 10 - crop]
    assert lost == [deleted, [], [bins - 3, bins - 2, bins - 1], [bins - 2, bins - 1]]
    torch.testing.assert_close(alt[known], ref[known])
    assert alt.requires_grad
    assert (hicserve.metrics.squared_error(before, after) > 1e-4).all()
    np.testing.assert_array_equal(batch.align(ref.numpy(), after.detach().numpy(), 50)[1], alt.data)
    for bad, size in ((before[:2], 50), (before[..., 1:], 50), (before, 100)):
        with pytest.raises(errors.ShapeError):
            batch.align(bad, bad, size)


def test_a_bin_moves_with_its_middle_base(served, tmp_path):
    rows = [("chr1", 100, "N", "<DEL>", f"SVLEN={size}") for size in (5, 6)]
    rows += [("chr1", 100, "N", alt) for alt in ("]chr2:100]N", "]chr1:89]N")]
    maps = np.tile(np.diag(np.arange(6.0)), (4, 1, 1))
    _, moved = whole(served, write_vcf(tmp_path / "a.vcf", rows), 60).align(maps, maps, 10)
    ends = [[3, 4, 5], [np.nan, 3, 4], [np.nan] * 3, [np.nan, 3, 4]]
    np.testing.assert_array_equal(moved.diagonal(0, 1, 2), [[0, 1, 2, *end] for end in ends])


@needs_bcftools
def test_every_form_of_a_file_gives_the_same(served, genome, tmp_path):
    rng = np.random.default_rng(0)
    rows = [random_row(rng, "chr1", genome["chr1"], pos) for pos in range(10, 6000, 10)]
    plain = write_vcf(tmp_path / "a.vcf", rows)
    (tmp_path / "gzip.vcf.gz").write_bytes(gzip.compress(plain.read_bytes()))
    (tmp_path / "windows.vcf").write_bytes(plain.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    for kind, name in (("z", "bgzip.vcf.gz"), ("b", "a.bcf"), ("u", "plain.bcf")):
        subprocess.run(["bcftools", "view", f"-O{kind}", "-o", tmp_path / name, plain], check=True)
    frame = pd.read_table(plain, skiprows=HEADER.count("\n"), keep_default_na=False)
    ends = pd.to_numeric(frame["INFO"].str[4:])
    lower = frame.drop(columns="INFO").rename(columns=str.lower).assign(end=ends)
    expected = whole(served, plain)
    assert expected.variants["row"].unique().tolist() == list(range(len(rows)))
    for variants in [*tmp_path.iterdir(), frame, lower]:
        batch = whole(served, variants)
        pd.testing.assert_frame_equal(batch.variants, expected.variants)
        np.testing.assert_array_equal(batch.inputs["dna"], expected.inputs["dna"])
    for name in ("gzip.vcf.gz", "bgzip.vcf.gz", "a.bcf"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-28])
        with pytest.raises(errors.TableError, match=r"cut short|damaged"):
            whole(served, tmp_path / name)


def test_rows_without_a_sequence_are_listed(served, genome, tmp_path):
    t = genome["chr1"][99]
    reasons = {
        "*": "another row",
        "<NON_REF>": "any other",
        ".": "no ALT",
        t: "is its REF",
        "<INS>": "not given",
        "<DEL>": "length",
        "<CNV>": "does not say",
        "<DUP:INT>": "does not say",
        "<TRA>": "STRANDS",
        f"{t}.": "unknown",
        f"{t}[other:5[": "no chromosome 'other'",
    }
    rows = [("chr1", 100, t, alt) for alt in reasons]
    none = VariantLoader(served, write_vcf(tmp_path / "a.vcf", rows), 40, LETTERS)
    assert (len(none), list(none), none.skipped["alt"].tolist()) == (0, [], list(reasons))
    assert all(map(re.search, reasons.values(), none.skipped["reason"]))
    rows += [("chr1", 100, t, f"*,{t}A"), ("chr1", 100, t, "<INS>", "SEQ=a"), ("x", 1, "A", "C")]
    loader = VariantLoader(served, write_vcf(tmp_path / "a.vcf", rows), 40, LETTERS)
    (batch,) = loader
    assert batch.variants["row"].tolist() == [11, 12]
    assert both(batch)[1] == [genome["chr1"][80:100] + "A" + genome["chr1"][100:119]] * 2
    assert loader.skipped["row"].tolist() == [*range(12), 13]


@pytest.mark.parametrize(
    ("row", "error", "words"),
    [
        (
            ("chr1", 100, "GGGGGG", "G"),
            errors.TableError,
            "Row 0.*'GGGGGG'.*'G'.*has '.{6}'.*assembly",
        ),
        (("chrM", 416, "A", "C"), errors.TableError, "base 416.*assembly"),
        (("chrM", 400, "N", "<DEL>", "END=416"), errors.TableError, "base 416.*assembly"),
        (("chrM", 9, "N", "N[chr2:9000["), errors.TableError, "'chr2'.*assembly"),
        (("chr2", 9, "N", "<DEL>", "END=20"), errors.TableError, "8,000 bp.*assembly"),
        (("chrM", 9, "N", "<DEL>", "END=far"), errors.TableError, "'far'"),
        (("chrM", 9, "-", "A"), errors.TableError, "base before"),
        (("chrM", 9, "N", "-"), errors.TableError, "no allele"),
        (("chrM", "x", "A", "C"), errors.TableError, "whole number"),
        (("II", 9, "A", "C"), errors.UnknownChromosomeError, "'II'.*aliases"),
    ],
)
def test_bad_rows(served, tmp_path, row, error, words):
    header = HEADER.replace("ID=chr2", "ID=chr2,length=8000")
    with pytest.raises(error, match=words):
        VariantLoader(served, write_vcf(tmp_path / "a.vcf", [row], header=header), 40, LETTERS)


def test_bad_arguments(served, tmp_path):
    edits = [Edit("chr2:5-9", "delete")]
    for inputs, words in [
        ({}, "Give DNA"),
        ({"x": DNA("human", shift=3)}, "Leave shift out"),
        ({"x": DNA("human", variants="a.vcf")}, "of its own"),
        (LETTERS | {"x": DNA("mm")}, "one genome"),
        (LETTERS | {"x": len}, "cannot follow"),
        (LETTERS | {"x": Labels(["chr1:0-9"])}, "resolution"),
        (LETTERS | {"x": Tracks("ensembl")}, "chr2"),
    ]:
        with pytest.raises(errors.InvalidRequestError, match=words):
            whole(served, edits, 40, inputs)
    for region, action in [("1:5-9", "remove"), ("chr1", "delete"), ("1:0-20M", "shuffle")]:
        with pytest.raises(errors.InvalidRequestError):
            Edit(region, action)
    with pytest.raises(errors.InvalidRequestError, match="list of Edit"):
        whole(served, ["chr1:5-9"])
    (tmp_path / "a.bed").write_text("chr1\t5\t9\n")
    with pytest.raises(errors.TableError, match="no VCF"):
        whole(served, tmp_path / "a.bed")
    with pytest.raises(errors.TableError, match="POS"):
        whole(served, pd.read_table(tmp_path / "a.bed", names=["chrom", "start", "end"]))


def test_aliases_name_the_variants_chromosomes(served, genome):
    frame = pd.DataFrame({"chrom": ["II"], "pos": 21, "ref": genome["chr2"][20:23], "alt": "AAAA"})
    inputs = {"dna": DNA("human", aliases={"II": "chr2"}, **CODES)}
    assert both(whole(served, frame, 4, inputs))[0][0] in genome["chr2"][18:28]


def test_ranks_states_and_pickles(served, streamed, tmp_path):
    rows = [("chr1", pos, "N", "<DEL>", "SVLEN=3") for pos in range(100, 107)]
    vcf = write_vcf(tmp_path / "a.vcf", rows)

    def made(length=40, **options):
        return VariantLoader(streamed, vcf, length, LETTERS, 1, **options)

    def seen(loader):
        return [row for batch in loader for row in batch.variants["row"]]

    assert [seen(made(rank=k, world_size=2)) for k in (0, 1)] == [[0, 2, 4, 6], [1, 3, 5]]
    loader, resumed = made(), made()
    batches = iter(loader)
    batch = [next(batches) for _ in range(3)][-1]
    assert both(pickle.loads(pickle.dumps(batch))) == both(batch)
    resumed.load_state_dict(state := loader.state_dict())
    pickled = pickle.dumps(resumed)
    assert seen(pickle.loads(pickled)) == seen(resumed) == [3, 4, 5, 6]
    edits = [Edit("chr1:5-9", "invert"), Edit(hicserve.Point("chr1", 5, 5), "AC")]
    assert both(whole(served, pickle.loads(pickle.dumps(edits)))) == both(whole(served, edits))
    with pytest.raises(errors.StateError, match="length is 40"):
        made(42).load_state_dict(state)
    write_vcf(vcf, rows[::-1])
    for act in (
        lambda: made().load_state_dict(state),
        lambda: pickle.loads(pickled),
        loader.record,
    ):
        with pytest.raises(errors.StateError):
            act()


def test_every_public_row_is_an_example_or_is_skipped(shared, maps, serve, tmp_path):
    """Each file gets a genome of its REF alleles, to whose first 100 kb its positions move."""
    counts, files = {}, {}
    for path in sorted((shared / "variants").glob("*.vcf")):
        lines = [line.split("\t") for line in path.read_text().split("\n")]
        rows, letters = [line for line in lines if line[0][:1] not in "#"], {}
        for row in rows:
            row[1] = str(int(row[1]) % 100_000 + 1)
            row[7] = re.sub(r"\bEND=(\d+)", lambda end: f"END={int(end[1]) % 100_000 + 1}", row[7])
            for chrom in [row[0], *re.findall(r"CHR2=([^;]+)", row[7])]:
                letters.setdefault(chrom, bytearray(b"A" * 101_000))
            letters[row[0]][int(row[1]) - 1 : int(row[1]) - 1 + len(row[3])] = row[3].encode()
        fasta = (b">%s\n%s\n" % (name.encode(), own) for name, own in letters.items())
        (tmp_path / f"{path.stem}.fa").write_bytes(b"".join(fasta))
        files[path.stem] = "\n".join(map("\t".join, lines)), rows
    shutil.copy(maps / "a.cool", tmp_path)  # which shows when the folder is served
    client = serve(tmp_path)
    for name, (text, rows) in files.items():
        (vcf := tmp_path / f"{name}.vcf").write_text(text)
        loader = VariantLoader(client, vcf, 64, {"dna": DNA(name)}, 1000, as_tensor=False)
        tables = [loader.skipped, *(batch.variants for batch in loader)]
        found = [tuple(pair) for table in tables for pair in table[["row", "alt"]].to_numpy()]
        alleles = [(k, alt) for k, row in enumerate(rows) for alt in row[4].split(",")]
        assert sorted(found) == sorted(alleles)
        counts[name] = len(found), len(loader.skipped)
    assert list(counts.values()) == [(140, 0), (745, 0), (4, 4), (3, 0), (32, 2)]


def test_rows_as_callers_write_them(served, genome, tmp_path):
    a, b = genome["chr1"], genome["chr2"]
    cases = [
        ("<DEL>", "END=110;SVINSSEQ=AAC", "AAC" + a[110:]),  # Manta
        ("<INS>", "END=110;SVINSSEQ=AAC", "AAC" + a[110:]),
        ("<DUP:TANDEM>", "END=110;SVINSSEQ=AAC", a[100:110] + "AAC" + a[100:]),
        ("<DUP:TANDEM>", "END=150;SVINSSEQ=AAC", a[100:]),
        ("<TRA>", "CHR2=chr2;END=101;POS2=500;CT=3to5", b[499:]),
        ("<INS>", "END=110;SEQ=AAC", "AAC" + a[100:]),  # Sniffles
        ("AAC", "SVTYPE=INS;END=100", "AAC" + a[100:]),
        ("NAAC", "SVTYPE=INS;END=100", "AAC" + a[100:]),  # SVIM
    ]
    rows = [("chr1", 100, "N", *case[:2]) for case in cases]
    vcf = write_vcf(tmp_path / "a.vcf", [*rows, ("chr1", 100, "N", "<DEL>", "CHR2=chr2;END=500")])
    assert both(whole(served, vcf))[1] == [a[80:100] + case[2][:20] for case in cases]
    for k in (0, 1, 6):
        assert personal(served, write_vcf(vcf, [rows[k]])) == a[80:100] + cases[k][2][:20]


def personal(client, vcf):
    inputs = {"dna": DNA("human", variants=vcf, **CODES)}
    (batch,) = hicserve.Loader(client, None, ["chr1:80-120"], inputs=inputs)
    return spelt(batch.inputs["dna"][0])


def test_inserted_bases_without_a_place_are_not_ignored(served, tmp_path):
    rows = [
        ("chr1", 100, "N", "<INV>", "END=110;SVINSSEQ=AAC"),
        ("chr1", 100, "N", "<TRA>", "CHR2=chr2;END=500;STRANDS=+-;SVINSSEQ=AAC"),
        ("chr1", 100, "N", "<DEL>", "END=110;SVINSSEQ=AAC,G"),
    ]
    loader = VariantLoader(served, write_vcf(tmp_path / "a.vcf", rows), 40, LETTERS)
    assert ["SVINSSEQ" in reason for reason in loader.skipped["reason"]] == [True] * 3
    with pytest.raises(errors.TableError, match="SVINSSEQ"):
        personal(served, write_vcf(tmp_path / "a.vcf", rows[2:]))


def test_n_in_the_place_of_an_indels_first_base_is_no_change(served, genome, tmp_path):
    a = genome["chr1"]
    cases = [
        (100, a[99:110], "N", ".", a[110:]),
        (100, a[99:110], "n", "SVTYPE=DEL;SVLEN=-10", a[110:]),
        (101, a[100:110], "N", "SVTYPE=DEL;SVLEN=-10", a[110:]),  # Sniffles
        (100, a[99], "NAAC", ".", "AAC" + a[100:]),
        (101, a[100], "N", ".", "N" + a[101:]),
    ]
    for *row, right in cases:
        vcf = write_vcf(tmp_path / "a.vcf", [("chr1", *row)])
        assert both(whole(served, vcf))[1] == [personal(served, vcf)] == [a[80:100] + right[:20]]


def test_an_inversion_that_is_spelt_out_is_the_symbols(served, genome, tmp_path):
    ref = genome["chr1"][100:112]
    rows = [("chr1", 101, ref, mirrored(ref), "SVTYPE=INV"), ("chr1", 100, "N", "<INV>", "END=112")]
    batch = whole(served, write_vcf(tmp_path / "a.vcf", rows))
    assert [piece.strand for piece in batch.altered[0].pieces] == ["+", "-", "+"]
    at = batch.variants["start"][0] - 100
    assert both(batch)[1][0].startswith(both(batch)[1][1][at:])
