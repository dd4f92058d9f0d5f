"""The layouts of region tables that are known, and what each column holds.

A column has a role: ``chrom``, ``start``, ``end``, ``strand``, ``pos`` (one base), ``locus``
(``chr:start-end``) or ``split``. The roles of a pair's second region end in 2.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from hicserve._tables.grammar import LOCUS, NUMBER

# Each role's column, counted from 0.
Roles: TypeAlias = dict[str, int]

_CHROMS = "chrom|chr|chromosome|seqname|seqnames"
_STARTS, _ENDS = "start|chromstart", "end|chromend|stop"
_REGION = {"chrom": _CHROMS, "start": _STARTS, "end": _ENDS}


class NamedLayout(NamedTuple):
    """For each role, the names that its column may have: lower case, without punctuation."""

    names: Mapping[str, str]
    one_based: bool = False


class PlainLayout(NamedTuple):
    """The roles of the first columns, and the columns where strands may be, best first."""

    order: str
    strands: Sequence[tuple[int, ...]] = ()
    one_based: bool = False

    @property
    def roles(self) -> Roles:
        return {role: k for k, role in enumerate(self.order.split()) if role != "-"}


def _each(names: str, *endings: str) -> str:
    return "|".join(name + ending for name in names.split("|") for ending in endings)


def _pair(names: str) -> dict[str, str]:
    roles = ("chrom", "start", "end", "chrom2", "start2", "end2")
    return dict(zip(roles, names.split(), strict=True))


_FIRST = {
    "chrom": _each(_CHROMS, "1", "a"),
    "start": _each(_STARTS, "1", "a") + "|x1|s1",
    "end": _each(_ENDS, "1", "a") + "|x2|e1",
}
_SECOND = {
    "chrom2": _each(_CHROMS, "2", "b"),
    "start2": _each(_STARTS, "2", "b") + "|y1|s2",
    "end2": _each(_ENDS, "2", "b") + "|y2|e2",
}

# The first whose columns are all in the header is taken, so pairs come before single regions.
NAMED = {
    "BEDPE, Juicer, FitHiChIP": NamedLayout(_FIRST | _SECOND),
    "a second region, numbered 2": NamedLayout(_REGION | _SECOND),
    "a second region, whose names repeat": NamedLayout(
        _REGION | {f"{role}2": _each(names, "1") for role, names in _REGION.items()}
    ),
    "a numbered pair on one chromosome": NamedLayout(
        _FIRST | _SECOND | {"chrom": _CHROMS, "chrom2": _CHROMS}
    ),
    # Beside "start" and "end", columns such as "y1" and "y2" may be anything.
    "a pair on one chromosome": NamedLayout(_REGION | {"start2": "start2", "end2": "end2"}),
    "CHiCAGO": NamedLayout(
        _pair("baitchr baitstart baitend otherendchr|oechr otherendstart|oestart otherendend|oeend")
    ),
    "Mustache": NamedLayout(_pair("bin1chr bin1start bin1end bin2chromosome bin2start bin2end")),
    "Fit-Hi-C": NamedLayout(
        {"chrom": "chr1", "pos": "fragmentmid1", "chrom2": "chr2", "pos2": "fragmentmid2"}
    ),
    "BED, bioframe": NamedLayout(_REGION),
    "UCSC genes": NamedLayout({"chrom": "chrom", "start": "txstart", "end": "txend"}),
    "UCSC repeats": NamedLayout({"chrom": "genoname", "start": "genostart", "end": "genoend"}),
    "TopDom": NamedLayout({"chrom": "chr", "start": "fromcoord", "end": "tocoord"}),
    "BioMart": NamedLayout(
        {
            "chrom": "chromosomescaffoldname|chromosomename",
            "start": "genestartbp|startposition|transcriptstartbp",
            "end": "geneendbp|endposition|transcriptendbp",
        },
        one_based=True,
    ),
    "pairs of loci": NamedLayout(
        {"locus": "locus1|region1|anchor1", "locus2": "locus2|region2|anchor2"}
    ),
    "loci": NamedLayout({"locus": "locus|region"}),
}
# Columns that any header may add.
OF_REGIONS = {"strand": "strand", "split": "split|fold|set|name"}
OF_PAIRS = OF_REGIONS | {"strand": "strand1", "strand2": "strand2"}

# For files without a known header. The first that most rows fit is taken.
PLAIN = {
    "BEDPE": PlainLayout("chrom start end chrom2 start2 end2", [(8, 9), (6, 7)]),
    "WashU longrange": PlainLayout("chrom start end scored_locus2"),
    "BED": PlainLayout("chrom start end", [(5,), (3,), (4,)]),
    "GTF, GFF": PlainLayout("chrom - split start end - strand frame", one_based=True),
    "pairs of loci": PlainLayout("locus locus2"),
    "loci": PlainLayout("locus", [(1,), (2,), (3,)]),
}

_CELLS = {
    "start": NUMBER,
    "end": NUMBER,
    "pos": NUMBER,
    "locus": LOCUS,
    "scored_locus": re.compile(r"\S+:\d+-\d+,[-+.\deE]+"),
    "frame": re.compile(r"[.012]"),
}


def is_pair(roles: Mapping[str, object]) -> bool:
    return any(role.endswith("2") and role != "strand2" for role in roles)


def fits(roles: Roles, cells: Sequence[str]) -> bool:
    """Whether a row has numbers and loci where `roles` wants them."""
    for role, column in roles.items():
        pattern = _CELLS.get(role.removesuffix("2"))
        if pattern and not (column < len(cells) and pattern.fullmatch(cells[column])):
            return False
    return True
