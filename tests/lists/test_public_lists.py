"""Every public list gives the counts of `cooler cload pairs`, on the whole genome."""

import gzip

import cooler
import numpy as np
import pandas as pd
import pytest
from cooler.cli.cload import pairs as cload

import hicserve
from tests.lists.files import tables, whole

PAIRS, JUICER, HICPRO = (2, 3, 4, 5), (2, 3, 6, 7), (2, 3, 5, 6)
RAW = {"balance": False, "derive": True}
CELL = "CEMBA191126_9J_1-CEMBA191126_9J_2-A10-AD006.3C.contact.tsv.gz"
# The columns of each, and where it gets its lengths if it has no header.
LISTS = {
    "test_4dn.pairs.gz": (PAIRS, ""),
    "4dn.bsorted.chr21_22_only.nontriangle.pairs.gz": (PAIRS, "hg19"),
    "test_merged_nodups.txt": (JUICER, "bare"),
    "test_juicer_shortform.txt": (JUICER, "bare"),
    "mock.4flip.pairs": (PAIRS, ""),
    "mock.4stats.pairs": (PAIRS, ""),
    "aag2.sample1.pairs": (PAIRS, ""),
    "valid_idx_filtered.pairs.gz": (PAIRS, ""),
    "dSRR3467178_allValidPairs.gz": (HICPRO, "hg19"),
    CELL: (JUICER, "mouse"),
}


@pytest.fixture(scope="module")
def public(shared, tmp_path_factory):
    folder, contacts = tmp_path_factory.mktemp("public"), shared / "contacts"
    bare = (contacts / "hg19.chrom.sizes.-chr").read_text().splitlines(keepends=True)
    (folder / "bare").write_text("".join(bare))
    (folder / "hg19").write_text("".join(f"chr{line}" for line in bare))
    (folder / "mouse").write_text("".join(f"chr{k}\t196000000\n" for k in [*range(1, 20), "X"]))
    rows = [f"{name}\t{contacts / name}\t{sizes}\n" for name, (_, sizes) in LISTS.items()]
    (folder / "sheet.tsv").write_text("name\tpath\tchromsizes\n" + "".join(rows))
    with hicserve.launch([folder / "sheet.tsv", contacts], workers=1) as client:
        yield client


@pytest.mark.parametrize("name", LISTS)
def test_a_public_list_gives_cloads_counts(public, shared, tmp_path, name):
    data = (shared / "contacts" / name).read_bytes()
    lines = (gzip.decompress(data) if name.endswith(".gz") else data).decode().splitlines()
    rows = ["\t".join(line.split()) for line in lines if line[0] != "#" and "\tDD" not in line]
    (tmp_path / "rows").write_text("\n".join(rows) + "\n")
    sizes = public.info(name).chromsizes
    # cooler takes seconds over thousands of contigs, so it is given the first hundred.
    pd.Series(sizes)[:100].to_csv(tmp_path / "sizes", sep="\t", header=False)
    flags = "-c1 {} -p1 {} -c2 {} -p2 {}".format(*LISTS[name][0]).split()
    scale = 10 ** (len(str(max(sizes.values()))) - 3)
    for resolution in (scale, 5 * scale, 2 * scale + 1):
        paths = [f"{tmp_path}/sizes:{resolution}", f"{tmp_path}/rows", f"{tmp_path}/x.cool"]
        cload.main([*flags, *paths], standalone_mode=False)
        theirs, ours = (
            cooler.Cooler(paths[2]).pixels()[:],
            tables(public, name, resolution=resolution),
        )
        compared = ours["chrom"][ours["bin2_id"]] < 100
        assert len(theirs)
        for column in theirs:
            np.testing.assert_array_equal(ours[column][compared], theirs[column])
    assert public.info(name).total_count == ours["count"].sum()


def test_a_public_hicpro_matrix_is_its_table(public, shared):
    name = "duan.SC.10000.raw_sub"
    i, j, counts = np.loadtxt(shared / "contacts" / f"{name}.matrix").T
    found, info = whole(public, name), public.info(name)
    np.testing.assert_array_equal(found[i.astype(int), j.astype(int)], counts)
    assert (found.sum(), info.total_count) == (counts.sum(),) * 2
    assert (info.resolutions, info.chromsizes["chr05"]) == ([10_000], 580_000)
    coarse = public.fetch(name, "chr01:0-20k", "chr01:20k-40k", resolution=20_000, **RAW)
    assert coarse.item() == found[:2, 2:4].sum()
