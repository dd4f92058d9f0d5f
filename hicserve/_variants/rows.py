"""The rows of a VCF, a BCF or a DataFrame, as they are written."""

import contextlib
import gzip
import os
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from hicserve._extras import require
from hicserve._messages import choices, quote
from hicserve.errors import InvalidRequestError, TableError

_BGZF_MARK = b"BC\x02\x00"
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_SYNONYMS = {"chr": "chrom", "chromosome": "chrom", "position": "pos"}
_INFO_COLUMNS = ("end", "svlen", "svtype", "chr2", "pos2", "strands", "ct", "seq", "svinsseq")


class Row(NamedTuple):
    number: int  # from 0, without the header
    chrom: str
    pos: int  # from 1
    id: str
    ref: str
    alt: str
    filter: str
    info: str = "."
    genotype: str | None = None

    @property
    def is_bare_insertion(self) -> bool:
        """As Sniffles writes one without a genome: REF is N, and ALT is the new bases alone."""
        return self.ref == "N" and self.has_type("INS")

    def has_blank_anchor(self, alt: str) -> bool:
        """Whether this ALT makes a plain indel, with N in the place of the base before it."""
        return alt[0] in "Nn" and (len(alt) == 1) != (len(self.ref) == 1)

    def has_type(self, svtype: str) -> bool:
        return f";SVTYPE={svtype};" in f";{self.info};"

    def __str__(self) -> str:
        return f"Row {self.number:,} of the variants, at {quote(f'{self.chrom}:{self.pos}')},"


class Vcf:
    """pysam reads the header, and the rows of a BCF.

    Rows of text are split here, since htslib fails at a blank line, which real files have.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        with open(path, "rb") as file:
            head = file.read(16)
            file.seek(max(0, os.path.getsize(path) - len(_BGZF_END)))
            if head[12:] == _BGZF_MARK and file.read() != _BGZF_END:
                raise TableError(f"{quote(path)} is cut short. Copy or download it again.")
        self._gzipped = head.startswith(b"\x1f\x8b")
        with self._opened() as variants:
            self._binary = variants.format == "BCF"
            self.individuals: list[str] = list(variants.header.samples)
            contigs = variants.header.contigs.values()
            self.lengths: dict[str, int] = {c.name: c.length for c in contigs if c.length}

    def column_of(self, individual: str | None) -> int | None:
        """None if the file has no genotypes."""
        if individual is None and len(self.individuals) < 2:
            return 0 if self.individuals else None
        if individual not in self.individuals:
            fault = "several individuals" if individual is None else f"no {quote(individual)}"
            raise InvalidRequestError(
                f"{quote(self._path)} has {fault}. Give one as individual=. "
                + choices(self.individuals, individual or "")
            )
        return self.individuals.index(individual)

    def rows(self, column: int | None = None) -> Iterator[Row]:
        """With the genotypes in that `column` of the individuals'."""
        place = 7 if column is None else 9 if self._binary else 9 + column
        for number, line in enumerate(self._lines(column)):
            cells = line.rstrip("\r\n").split("\t", place + 1)
            if len(cells) <= place or not cells[1].isdecimal():
                raise TableError(
                    f"Row {number:,} of {quote(self._path)} is {quote(line)}. It needs a whole "
                    f"number as POS, and {place + 1} columns with tabs between them."
                )
            genotype = None
            if column is not None:
                genotype = cells[place].partition(":")[0] if cells[8][:2] == "GT" else "."
            chrom, pos, name, ref, alt, _, passed, info = cells[:8]
            yield Row(number, chrom, int(pos), name, ref, alt, passed, info, genotype)

    def _lines(self, column: int | None) -> Iterator[str]:
        if self._binary:
            with self._opened() as variants:
                variants.subset_samples([] if column is None else [self.individuals[column]])
                yield from map(str, variants)
            return
        opener: Any = gzip.open if self._gzipped else open
        with self._explained(), opener(self._path, "rt", encoding="utf-8", errors="replace") as f:
            yield from (line for line in f if line[0] != "#" and not line.isspace())

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        """From an open file, since htslib would take some names for URLs."""
        pysam = require("pysam", "variants")
        with self._explained(), open(self._path, "rb") as file, pysam.VariantFile(file) as variants:
            yield variants

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, EOFError, NotImplementedError, zlib.error) as error:
            raise TableError(
                f"{quote(self._path)} is damaged, or no VCF or BCF ({error}). A VCF begins with "
                "##fileformat, and has a line of #CHROM. Give other tables as a DataFrame."
            ) from None


def rows_of_frame(frame: Any) -> Iterator[Row]:
    """Its columns are named as a VCF's, in any case. What INFO would hold may be columns too."""
    names = [str(name).lstrip("#").lower() for name in frame.columns]
    names = [_SYNONYMS.get(name, name) for name in names]
    for name in ("chrom", "pos", "ref", "alt"):
        if names.count(name) != 1:
            raise TableError(
                f"The variants need one column {name.upper()}, as in a VCF, where POS counts from "
                f"1. They have {quote(list(frame.columns))}."
            )
    known = ("chrom", "pos", "id", "ref", "alt", "filter", "info", *_INFO_COLUMNS)
    used = [name for name in known if name in names]
    columns = (map(_as_text, frame.iloc[:, names.index(name)]) for name in used)
    for number, values in enumerate(zip(*columns, strict=True)):
        own = dict.fromkeys(known, ".") | dict(zip(used, values, strict=True))
        chrom, pos, name, ref, alt, passed, info, *_ = own.values()
        if not pos.isdecimal():
            raise TableError(f"Row {number:,} has {quote(pos)} as POS. Give a whole number.")
        further = "".join(f";{key.upper()}={own[key]}" for key in _INFO_COLUMNS if own[key] != ".")
        yield Row(number, chrom, int(pos), name, ref, alt, passed, info + further)


def _as_text(cell: Any) -> str:
    if isinstance(cell, list | tuple):
        return ",".join(map(_as_text, cell))
    if isinstance(cell, float) and cell.is_integer():  # as in a column with gaps
        return str(int(cell))
    return "." if str(cell) in ("nan", "None", "<NA>") else str(cell)
