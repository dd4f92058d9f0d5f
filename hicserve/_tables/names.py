"""From the names of columns, a header's or the caller's, to their roles."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from hicserve._messages import choices, quote
from hicserve._tables.layouts import NAMED, OF_PAIRS, OF_REGIONS, Roles, is_pair
from hicserve.errors import InvalidRequestError

Columns: TypeAlias = Mapping[str, str | None] | Sequence[str | None]

HOW_TO_NAME = (
    "Name the columns, as in columns={'chrom': 'seq', 'start': 'from', 'end': 'to'}, or in order, "
    "as in columns=['', 'chrom', 'start', 'end']."
)
_PLACES = ({"chrom", "start", "end"}, {"chrom", "pos"}, {"locus"})
_COORDINATES = ("chrom", "start", "end", "pos", "locus")
_ROLES = [*(role + side for side in ("", "2") for role in (*_COORDINATES, "strand")), "split"]


class Reading(NamedTuple):
    """How to read one table."""

    roles: Roles
    one_based: bool = False


class Wishes(NamedTuple):
    """The caller's `columns`: roles by name, where None is no column, or else by order."""

    names: dict[str, str | None]
    order: Roles

    @property
    def place_regions(self) -> bool:
        """Whether they say where the coordinates are, so that no layout is needed."""
        return any(role.removesuffix("2") in _COORDINATES for role in (*self.names, *self.order))


def parse_columns(flag: str | None) -> Columns | None:
    """``chrom=seq,start=from,end=to`` or ``,chrom,start,end``, as the command line has them."""
    if flag is None:
        return None
    parts = [part.partition("=") for part in flag.split(",")]
    if all(equals for _, equals, _ in parts):
        return {role.strip(): name.strip() or None for role, _, name in parts}
    return [part.strip() for part in flag.split(",")]


def as_wishes(columns: Columns | None) -> Wishes:
    if columns is None:
        return Wishes({}, {})
    if isinstance(columns, Mapping) and all(isinstance(n, str | None) for n in columns.values()):
        given = list(columns)
        wishes = Wishes({_role(role): name for role, name in columns.items()}, {})
    elif isinstance(columns, list | tuple):
        given = [role for role in columns if role]
        wishes = Wishes({}, {_role(role): k for k, role in enumerate(columns) if role})
    else:
        raise InvalidRequestError(
            f"columns is a dict of names or a list of roles, not {quote(columns)}. {HOW_TO_NAME}"
        )
    if len(wishes.names) + len(wishes.order) < len(given):
        raise InvalidRequestError(f"columns has one role twice: {quote(columns)}.")
    roles = {*wishes.order, *(role for role, name in wishes.names.items() if name is not None)}
    first = roles.intersection(_COORDINATES)
    second = {role for role in _COORDINATES if f"{role}2" in roles}
    whole = first in _PLACES and (
        not second or second in _PLACES or second | (first & {"chrom"}) in _PLACES
    )
    if not whole and (wishes.place_regions or not isinstance(columns, Mapping)):
        raise InvalidRequestError(
            f"columns needs chrom, start and end, or chrom and pos, or locus, for each region, "
            f"but is {quote(columns)}."
        )
    return wishes


def plain_names(header: Sequence[str]) -> list[str]:
    """Names in lower case without punctuation. One that comes again ends in 1, as in pandas."""
    names: list[str] = []
    for cell in header:
        name = re.sub(r"[\W_]", "", cell).lower()
        names.append(f"{name}1" if name and name in names else name)
    return names


def by_names(header: Sequence[str], wishes: Wishes) -> Reading | None:
    """None if the header lacks a column that the caller names, or is of no known layout."""
    names = plain_names(header)
    wished: Roles = {}
    for role, name in wishes.names.items():
        if name is not None:
            among, (sought,) = (header, [name]) if name in header else (names, plain_names([name]))
            if sought not in among:
                return None
            wished[role] = among.index(sought)
    known = next(_known_readings(names), None)
    if wishes.place_regions:
        # BioMart's starts count from 1, whoever names them.
        one_based = known and known.one_based and known.roles["start"] == wished.get("start")
        known = Reading(wished, bool(one_based))
    if known is None:
        return None
    return known._replace(roles=further_roles(known.roles, names) | known.roles | wished)


def further_roles(roles: Roles, names: list[str]) -> Roles:
    """The strands and the split, where a header names them."""
    if not is_pair(roles):
        return _find(OF_REGIONS, names)
    found = _find(OF_PAIRS, names)
    # Two regions whose columns are named alike.
    if "strand" in names and "chrom" in roles and not names[roles["chrom"]].endswith(("1", "a")):
        second = found.get("strand2", found.get("strand"))
        if second is not None:
            found |= {"strand": names.index("strand"), "strand2": second}
    return found


def _known_readings(names: list[str]) -> Iterator[Reading]:
    for layout in NAMED.values():
        roles = _find(layout.names, names)
        if len(roles) == len(layout.names):
            yield Reading(roles, layout.one_based)


def _find(wanted: Mapping[str, str], names: list[str]) -> Roles:
    found = {}
    for role, alternatives in wanted.items():
        for name in alternatives.split("|"):
            if name in names:
                found[role] = names.index(name)
                break
    return found


def _role(name: object) -> str:
    role = str(name).removesuffix("1")
    if role not in _ROLES:
        raise InvalidRequestError(
            f"columns: {quote(name)} is no role of a column. {choices(_ROLES, role)} {HOW_TO_NAME}"
        )
    return role
