"""What one allele or edit does to a chromosome, and the windows before and after it."""

import re
from typing import Any, Literal, NamedTuple

from hicserve._genome.chromosomes import alias
from hicserve._genome.stretches import INSERTED, AnyStretch, JoinedStretch, Stretch
from hicserve._messages import quote
from hicserve._variants.letters import is_bases, reverse_complement
from hicserve._variants.rows import Row
from hicserve.errors import TableError

_BREAKEND = re.compile(r"([A-Za-z]*)([\[\]])(.+):(\d+)\2([A-Za-z]*)")
_SPANS = {"DEL": "replace", "INV": "invert", "DUP": "duplicate", "DUP:TANDEM": "duplicate"}
_DELLY_STRANDS = {"3to5": "+-", "3to3": "++", "5to3": "-+", "5to5": "--"}
NO_ALLELE = {
    ".": "it has no ALT",
    "*": "* stands for a deletion in another row",
    "<*>": "<*> stands for any other allele",
    "<NON_REF>": "<NON_REF> stands for any other allele",
}


class Change(NamedTuple):
    """What becomes of the bases from `start` to `end`. A junction has none, and a `mate`."""

    kind: str  # "replace", "invert", "duplicate", "shuffle" or "join"
    start: int
    end: int
    bases: str = ""  # along the strand
    strand: Literal["+", "-"] = "+"  # on which the unchanged side comes first
    mate: Stretch | None = None  # the first base beyond a junction

    @property
    def lead(self) -> int:
        """The bases between the first that changes and the new ones."""
        return self.end - self.start if self.kind == "duplicate" else 0

    def before(self, chrom: str, first: int, length: int) -> Stretch:
        """So many bases of the reference. The first that changes is number 0."""
        return self._last_unchanged(chrom).piece(first + 1, length)

    def after(self, chrom: str, first: int, length: int) -> AnyStretch:
        """Where the bases then come from. Those that are only written over keep their place."""
        span, size = Stretch(chrom, self.start, self.end, "+"), len(self.bases)
        middle = {
            "invert": [span.flipped()],
            "duplicate": [span, Stretch(INSERTED, 0, size, "+"), span],
            "shuffle": [span],
        }.get(self.kind, [span if size == span.length else Stretch(INSERTED, 0, size, "+")])
        beyond = self.mate or Stretch(chrom, self.end, self.end + 1, "+")
        pieces = self._last_unchanged(chrom), *middle, beyond
        return JoinedStretch(pieces).piece(first + 1, length)

    def _last_unchanged(self, chrom: str) -> Stretch:
        start = self.start - (self.strand == "+")
        return Stretch(chrom, start, start + 1, self.strand)


def change_of(row: Row, number: int, alt: str) -> Change | str:
    """That of the row's ALT of this number, from 0, or else why it describes no sequence."""
    if is_bases(alt) and row.is_bare_insertion and alt != "N":
        return Change("replace", row.pos, row.pos, alt.upper().removeprefix("N"))
    if is_bases(alt) and row.has_blank_anchor(alt):
        # Sniffles has no base before a deletion, and SVLEN then counts all of REF.
        whole = len(alt) == 1 and _info(row).get("SVLEN", "").lstrip("-") == str(len(row.ref))
        return Change("replace", row.pos - whole, row.pos - 1 + len(row.ref), alt[1:].upper())
    if is_bases(alt):
        return _replacement(row, alt.upper())
    if alt in NO_ALLELE:
        return NO_ALLELE[alt]
    if alt[:1] + alt[-1:] == "<>":
        return _symbolic(row, number, alt[1:-1].upper())
    if (found := _BREAKEND.fullmatch(alt)) and is_bases(found[1] + found[5]):
        before, bracket, chrom, pos, after = found.groups()
        if not (before and after):
            strands = "-+"[bool(before)] + "-+"[bracket == "]"]
            bases = before[1:].upper() or reverse_complement(after[:-1].upper())
            return _junction(row.pos, chrom, int(pos), strands, bases)
    if "." in (alt[:1], alt[-1:]):
        return "one side of the breakend is unknown"
    raise TableError(
        f"{row} has the ALT {quote(alt)}, which is no allele. Write bases, a symbol like <DEL> or "
        "a breakend. An indel's REF and ALT both begin with the base before it."
    )


def _replacement(row: Row, alt: str) -> Change | str:
    start, ref = row.pos - 1, row.ref.upper()
    if ref == alt:
        return "its ALT is its REF"
    head, tail, most = 0, 0, min(len(ref), len(alt))
    while head < most and ref[head] == alt[head]:
        head += 1
    while head + tail < most and ref[-1 - tail] == alt[-1 - tail]:
        tail += 1
    old, new = ref[head : len(ref) - tail], alt[head : len(alt) - tail]
    if row.has_type("INV") and new == reverse_complement(old):
        return Change("invert", start + head, start + head + len(old))
    return Change("replace", start + head, start + head + len(old), new)


def _info(row: Row) -> dict[str, str]:
    pairs = (entry.partition("=") for entry in row.info.split(";"))
    return {key: value for key, _, value in pairs if value not in ("", ".")}


def _symbolic(row: Row, number: int, symbol: str) -> Change | str:
    info, family = _info(row), symbol.partition(":")[0]
    # Manta's bases at the junction. Other callers' END of an insertion is no deletion.
    between = info.get("SVINSSEQ", "").upper()
    if between and not is_bases(between):
        return "its SVINSSEQ is not one run of bases"
    if between and family in ("INV", "TRA"):
        return "only breakends can say where its SVINSSEQ lies, and on which strand"
    if family == "INS":
        bases = info.get("SEQ") or info.get("SVINSSEQ") or ""
        if not is_bases(bases) or "," in row.alt:
            return "the inserted bases are not given"
        end = _whole(row, info.get("END", "0")) if between else 0
        return Change("replace", row.pos, max(row.pos, end), bases.upper())
    if family == "TRA":
        strands = info.get("STRANDS", "")[:2] or _DELLY_STRANDS.get(info.get("CT", ""))
        if strands not in _DELLY_STRANDS.values() or not info.keys() >= {"CHR2", "END"}:
            return "the translocation lacks CHR2, END or STRANDS"
        mate = _whole(row, info.get("POS2", info["END"]))
        return _junction(row.pos, info["CHR2"], mate, strands, "")
    if (kind := _SPANS.get(family if family == "DEL" else symbol)) is None:
        return f"<{symbol}> does not say what the sequence becomes"
    if alias(info.get("CHR2", row.chrom)) != alias(row.chrom):
        return "its END is on another chromosome"
    # END is the row's, and so only the longest allele's where each has an SVLEN.
    end, lengths = _whole(row, info.get("END", "0")), info.get("SVLEN", "0").split(",")
    if len(lengths) > max(1, number) or end <= row.pos:
        end = row.pos + abs(_whole(row, lengths[min(number, len(lengths) - 1)]))
    if end <= row.pos:
        return "neither END nor SVLEN gives its length"
    return Change(kind, row.pos, end, between)


def _junction(pos: int, chrom: str, mate: int, strands: Any, bases: str) -> Change:
    """In `strands`, "+" keeps a position and what lies before it, and "-" it and what follows."""
    own, other = strands
    at, beyond = pos - (own == "-"), Stretch(chrom, mate - 1, mate, other).flipped()
    return Change("join", at, at, bases, own, beyond)


def _whole(row: Row, text: str) -> int:
    try:
        return 0 if text == "." else int(text)
    except ValueError:
        raise TableError(f"{row} has {quote(text)} as END or SVLEN. Give a whole number.") from None
