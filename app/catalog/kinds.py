"""Whether a file is a map, a genome or a track."""

from hicserve.workers.protocol.signatures import sniff

# These are listed even when unreadable. Any other file is listed if its content says so.
_SUFFIXES = {
    "map": (".cool", ".mcool", ".scool", ".hic"),
    "genome": (".fa", ".fasta", ".fna", ".2bit"),
    "track": (".bw", ".bigwig"),
}
_BY_CONTENT = {"hdf5": "map", "hic": "map", "genome": "genome", "bigwig": "track"}


def kind_by_name(name: str) -> str:
    """Empty if the suffix does not say."""
    bare = name.lower().removesuffix(".gz")
    return next((kind for kind, suffixes in _SUFFIXES.items() if bare.endswith(suffixes)), "")


def kind_by_content(path: str) -> str:
    with open(path, "rb") as file:
        return _BY_CONTENT.get(sniff(file), "")
