"""Warnings about a table that can be read, but may have been meant another way."""

import re
from collections.abc import Iterator

from hicserve._messages import quote
from hicserve._tables.grammar import is_span
from hicserve._tables.headed import Found
from hicserve._tables.layouts import is_pair
from hicserve._tables.names import plain_names

_SAMPLE = 20
# The parts of a feature, in BED12 and in UCSC's tables.
_PARTS = re.compile(r"thick|cds|exon|block|rep")


def unread_columns(found: Found) -> Iterator[str]:
    """Columns that look like a second region, and were not read so."""
    table, roles = found.table, found.reading.roles
    if is_pair(roles) or "chrom" not in roles:
        return
    rows = list(table.rows(_SAMPLE))
    names = [name if not _PARTS.match(name) else "" for name in plain_names(found.header)]
    chroms = {row[roles["chrom"]] for row in rows}
    for k in range(1, len(table.columns) - 1):
        if {k, k + 1} & set(roles.values()) or not all(is_span(row, k, k + 1) for row in rows):
            continue
        named = re.search(r"start.* .*(end|stop)", " ".join(names[k : k + 2]))
        if rows and (
            named or all(row[k - 1] in chroms and not row[k - 1].isdigit() for row in rows)
        ):
            which = quote(found.header[k : k + 2]) if names[k + 1 :] else f"{k + 1} and {k + 2}"
            yield (
                f"{table.name}: the columns {which} look like a second region, and were not read. "
                "Give columns= with start2 and end2 for pairs, or without them for single regions."
            )
            break


def unread_strands(found: Found) -> Iterator[str]:
    table, roles = found.table, found.reading.roles
    if "strand" in roles:
        return
    for k, column in enumerate(table.columns):
        # Only in BED's own column for strands are 1 and -1 likelier than a score.
        minus = "-1" if k == 5 and not found.header else "-"
        plus = "1" if minus == "-1" else "+"
        if k not in roles.values() and column.split("\n", 1)[0].strip() in (plus, minus):
            # A column of dashes alone may mark what is missing.
            cells = set(column.split())
            if cells == {plus, minus} or (
                cells == {minus} and (k == 5 or k >= len(found.header) > 0)
            ):
                yield (
                    f"{table.name}: column {k + 1} holds {plus} and {minus}, which were not read "
                    "as strands. Give columns= with a strand, or with {'strand': None}."
                )
                return


def uncertain_base(found: Found) -> Iterator[str]:
    if {"seqnames", "start", "end", "width"} <= set(plain_names(found.header)):
        yield (
            f"{found.table.name} has the columns of R's GRanges, whose starts count from 1, and "
            "was read as counting from 0. Give one_based=True or one_based=False."
        )
