"""Small cooler files, in ordinary and odd layouts, and their matrices rebuilt by brute force."""

import cooler
import h5py
import numpy as np
import pandas as pd
import scipy.sparse

CHROMSIZES = {"chr1": 15_030, "chr2": 7000, "chrM": 415}
STEP = 10
GZIP = {"compression": "gzip", "shuffle": True}


def random_tables(seed, chromsizes=CHROMSIZES, step=STEP, depth=60, masked=0.03):
    """Bins with a weight column, and sorted upper pixels that thin out with distance."""
    rng = np.random.default_rng(seed)
    bins = cooler.binnify(pd.Series(chromsizes), step)
    size = len(bins)
    bins["weight"] = np.where(rng.random(size) < masked, np.nan, rng.uniform(0.5, 1.5, size) / 8)
    rows = rng.integers(0, size, size * depth)
    columns = rows + (0.5 * (2 * size) ** rng.random(len(rows))).astype(int)
    keys, counts = np.unique((rows * size + columns)[columns < size], return_counts=True)
    return bins, pd.DataFrame({"bin1_id": keys // size, "bin2_id": keys % size, "count": counts})


def small_tables(seed=0):
    return random_tables(seed, {"chr1": 1605, "chr2": 400}, depth=20)


def write(path, bins, pixels, group="/", attrs=None, layout=GZIP, chunk=500, order="<", **file):
    """Write the tables as they are, which cooler would check, sort or refuse."""
    with h5py.File(path, "a", **file) as handle:
        root = handle.require_group(group)

        def column(name, values, size=chunk):
            values = np.asarray(values)
            options = (
                {**layout, "chunks": (min(size, len(values)),)} if layout and len(values) else {}
            )
            root.create_dataset(
                name, data=values.astype(values.dtype.newbyteorder(order)), **options
            )

        codes, names = pd.factorize(bins["chrom"])
        root["chroms/name"] = np.array([name.encode() for name in names])
        column("chroms/length", bins.groupby(codes)["end"].max().to_numpy(np.int32))
        column("bins/chrom", codes.astype(np.int32))
        for name in bins.columns[1:]:
            column(f"bins/{name}", bins[name])
        for index, name in enumerate(pixels.columns):
            column(f"pixels/{name}", pixels[name], chunk + 37 * index)  # chunk sizes differ
        column("indexes/chrom_offset", np.searchsorted(codes, np.arange(len(names) + 1)))
        column("indexes/bin1_offset", np.searchsorted(pixels["bin1_id"], np.arange(len(bins) + 1)))
        usual = {
            "format": "HDF5::Cooler",
            "bin-size": STEP,
            "nbins": len(bins),
            "nnz": len(pixels),
            "nchroms": len(names),
            "storage-mode": "symmetric-upper",
        }
        root.attrs.update({k: v for k, v in (usual | (attrs or {})).items() if v is not None})
    return path


def rebuild(group, field="count"):
    """The raw matrix that a group's tables describe, as a scipy CSR matrix."""
    i, j = (group[f"pixels/{name}"][:].astype(np.int64) for name in ("bin1_id", "bin2_id"))
    values, size = group[f"pixels/{field}"][:].astype(np.float64), len(group["bins/start"])
    if group.attrs.get("storage-mode", "symmetric-upper") in (
        "symmetric-upper",
        b"symmetric-upper",
    ):
        upper, strict = j >= i, j > i
        i, j, values = (np.r_[a[upper], b[strict]] for a, b in ((i, j), (j, i), (values, values)))
    return scipy.sparse.csr_matrix((values, (i, j)), (size, size))


def dense(path, group="/", field="count"):
    with h5py.File(path, "r") as file:
        return rebuild(file[group], field).toarray()


def whole_genome(client, sample, **options):
    """All chromosome pairs, joined."""
    names = list(client.info(sample).chromsizes)
    return np.block([[client.fetch(sample, a, b, **options) for b in names] for a in names])
