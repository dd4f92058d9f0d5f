"""Whether a file is a map, a genome or a track."""

from urllib.parse import parse_qsl, unquote

from hicserve.workers.protocol.files import is_remote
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
    bare = (name_in_url(name) if is_remote(name) else name).lower().removesuffix(".gz")
    return next((kind for kind, suffixes in _SUFFIXES.items() if bare.endswith(suffixes)), "")


def name_in_url(url: str) -> str:
    """The file's name, without any secret. Some portals have it in the query, as ``file=``."""
    place, _, query = url.partition("#")[0].partition("?")
    path = unquote(place.partition("//")[2].partition("/")[2]).rstrip("/")
    given = (value for key, value in parse_qsl(query) if key.lower() in ("file", "filename"))
    names = [name.rpartition("/")[2] for name in (path, *given)]
    return next(filter(kind_by_name, names), names[0])


def kind_by_content(path: str) -> str:
    with open(path, "rb") as file:
        return _BY_CONTENT.get(sniff(file), "")
