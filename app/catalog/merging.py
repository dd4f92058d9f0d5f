"""Samples that are the sum of others: which there are, and whether their members agree."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from hicserve._genome.bins import Bins
from hicserve._genome.chromosomes import alias
from hicserve._messages import choices, quote
from hicserve.app.catalog.discovery import Entry, Listing, Scanner, normal
from hicserve.app.catalog.samples import Sample, load_bins
from hicserve.errors import IncompatibleSamplesError, InvalidRequestError, StartupError, TableError
from hicserve.workers.protocol.files import Description

FORMAT = "merged"


class Group(NamedTuple):
    """The samples that have one value in a column of the sheet."""

    name: str
    members: tuple[str, ...]
    metadata: dict[str, str]


def check_columns(columns: list[str], scanner: Scanner) -> None:
    known = dict.fromkeys(column for row in scanner.rows for column in row.metadata)
    for column in (column for column in columns if column not in known):
        raise StartupError(
            f"--merge-by {quote(column)} is no column of a sample sheet, or is empty. "
            + choices(known, column)
        )


def separate_namesakes(columns: list[str], listing: Listing) -> None:
    """Make a name ambiguous that is both a sample's and the value of other samples.

    The sample then answers to ``name=value``.
    """
    for (column, value), entries in _by_value(columns, listing).items():
        namesakes = listing.by_name.get(value, entries)
        if namesakes != entries:
            for entry in (entry for entry in namesakes if entry.name == value):
                entry.name = f"name={value}"
                listing.by_name[entry.name] = [entry]
            namesakes.append(Entry("", "/", [], name=f"{column}={value}"))


def groups_by(columns: list[str], listing: Listing) -> dict[str, Group]:
    """Each answers to ``column=value``, and to its value unless another sample does."""
    found = _by_value(columns, listing)
    uses = Counter(value for _, value in found)
    groups: dict[str, Group] = {}
    for (column, value), entries in sorted(found.items()):
        names = [value] * (uses[value] == 1) + [normal(f"{column}={value}")]
        names = [name for name in names if name not in listing.by_name]
        if names:
            group = Group(names[0], tuple(entry.name for entry in entries), _shared(entries))
            groups |= dict.fromkeys(names, group)
    return groups


def _by_value(columns: list[str], listing: Listing) -> dict[tuple[str, str], list[Entry]]:
    found: defaultdict[tuple[str, str], list[Entry]] = defaultdict(list)
    for column in dict.fromkeys(columns):
        for entry in listing.entries:
            if value := entry.metadata.get(column):
                if re.search(r":/\S*\?", value):  # those that differ there would be summed
                    raise TableError(
                        f"--merge-by {quote(column)} has the URL {quote(value)}, whose query no "
                        "name may show. Merge by a column of labels."
                    )
                found[column, normal(value)].append(entry)
    return found


async def merge(name: str, members: list[Sample]) -> Sample:
    """Its levels are those that every member stores, without their weights."""
    places: dict[tuple[str, str], Sample] = {}
    for member in members:
        place = member.file.version.identity, member.coarsest.group
        if (twin := places.get(place)) is not None:
            also = "" if twin.name == member.name else f", also as {member.name!r}"
            fault = f"{quote(name)} would count {twin.name!r} twice{also}"
            raise InvalidRequestError(f"{fault}. Name it once.")
        places[place] = member
    # The first stands for all, so it must not be a list if another has only some resolutions.
    members = sorted(members, key=lambda member: member.any_resolution)
    loaded = await load_bins(members, [member.coarsest for member in members])
    first, ours = members[0], loaded[0]
    for bins, member in dict(zip(loaded, members, strict=True)).items():
        check_chromosomes(name, first, ours, member, bins)
    stored = [member.description.levels for member in members if not member.any_resolution]
    levels = {
        resolution: replace(
            level,
            weights={},
            fields=sorted(set(level.fields).intersection(*(each.fields for each in same if each))),
            empty_weights=[],
            unconverged={},
            wrong_bin_size=None,
        )
        for resolution, level in first.description.levels.items()
        if all(same := [each.get(resolution) for each in stored])
    }
    totals = [member.description.total for member in members]
    total = None if None in totals else sum(filter(None, totals))
    assembly = next(filter(None, (member.description.assembly for member in members)), None)
    entry = Entry("", "/", [name], metadata=_shared([member.entry for member in members]))
    description = Description(assembly, levels, {}, total)
    return Sample(name, FORMAT, entry, first.file, description, tuple(members))


def check_chromosomes(name: str, first: Sample, ours: Bins, other: Sample, theirs: Bins) -> None:
    """Only the spelling of their names may differ."""
    for a, b in zip_longest(ours.chromsizes.items(), theirs.chromsizes.items()):
        if a is None or b is None or alias(a[0]) != alias(b[0]):
            fault = _unlike_names(first, ours, other, theirs)
        elif a[1] != b[1]:
            fault = f"{a[0]} is {a[1]:,} bp in {first.name!r} and {b[1]:,} bp in {other.name!r}"
        else:
            continue
        raise IncompatibleSamplesError(
            f"The members of {quote(name)} disagree in their chromosomes: {fault}. Merge only "
            "samples that were made with one list of chromosomes."
        )


def _unlike_names(first: Sample, ours: Bins, other: Sample, theirs: Bins) -> str:
    for one, has, another, lacks in ((first, ours, other, theirs), (other, theirs, first, ours)):
        known = set(map(alias, lacks.chromsizes))
        for chrom in (chrom for chrom in has.chromsizes if alias(chrom) not in known):
            return f"{one.name!r} has {chrom}, and {another.name!r} has not"
    return f"{first.name!r} and {other.name!r} have them in different orders"


def _shared(entries: list[Entry]) -> dict[str, str]:
    """The metadata that all have in common."""
    first, *rest = (entry.metadata for entry in entries)
    return {k: v for k, v in first.items() if all(other.get(k) == v for other in rest)}
