"""Whether two replies were read from the same stored maps.

A reading's version is the same on every machine, so it knows a file by size and time alone, and
not which group in it. A reply's origins tell the rest, and hold on one machine.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias


class Origin(NamedTuple):
    sample: str
    group: str
    machine: str
    stamp: str


Origins: TypeAlias = frozenset[Origin]


def origins_of(manifest: dict[str, Any]) -> Origins:
    """None come from a server that is older than they are."""
    return frozenset(Origin(*fields) for fields in manifest.get("origins", ()))


def changed_samples(known: Origins, seen: Origins) -> list[str]:
    """The samples that are now another group, or another file on a machine that was known."""
    by_sample: defaultdict[str, list[Origin]] = defaultdict(list)
    for origin in known:
        by_sample[origin.sample].append(origin)
    return sorted(
        {
            new.sample
            for new in seen - known
            for old in by_sample[new.sample]
            if old.group != new.group or old.machine == new.machine
        }
    )


def without_machines(origins: Iterable[Origin]) -> list[list[str]]:
    """As JSON. Machines that share a file system agree on it."""
    return [list(fields) for fields in sorted({(o.sample, o.group, o.stamp) for o in origins})]
