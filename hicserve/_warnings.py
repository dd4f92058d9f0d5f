"""Every warning. Each is for a result that is right, but may surprise: a wrong one is an error.

Those that arise in the server reach the client in a reply's manifest. All then go through `warn`.
"""

import sys
import warnings
from collections.abc import Iterable
from enum import Enum

from hicserve.errors import HicserveWarning


class Notice(Enum):
    """A code and its text. Those in lower case are clauses, for `about`."""

    ALL_MASKED = (
        "balancing masks every bin of {chroms} for too few contacts, so the values there are NaN. "
        "Choose a coarser resolution, or balance=False"
    )
    EMPTY_COLUMN = "column {column!r} is all NaN, and so is the result"
    NO_WEIGHTS = (
        "column {column!r} has no weights on {chroms}, so the values there are NaN. Choose "
        "another column, or balance=False"
    )
    UNCONVERGED = (
        "the balancing of column {column!r} did not converge{where}, so rows may not sum equally. "
        "Balance it again with more iterations or stricter filters"
    )
    UNEQUAL_BINS = "its bin-size is {size:,}, but its bins vary in size"
    MISSING_BINS = "it has {hole}, so that chromosome is its stored bins alone"
    LOWER_PIXELS = "it stores the upper triangle, so its pixels below the diagonal are ignored"
    ROUNDED = "raw counts above {limit:,} are rounded in {dtype}; use int64 or float64"
    MEMBERS_ASSEMBLIES = "its members name different assemblies: {listed}"
    ASSEMBLIES = "The samples name different assemblies: {listed}."
    LENGTHS = "Samples {first!r} and {other!r} disagree on the length of {chrom}."
    RESOLUTIONS = "Samples {first!r} and {other!r} have different resolutions."
    SKIPPED_FEATURES = "{count:,} of {total:,} features were skipped, since {reason}."
    DROPPED_ROWS = "{count:,} rows are dropped for names without a length, such as {names}."
    UNREADABLE = "{problem}{more}"
    NOT_NARROW = (
        "Some counts are no whole numbers up to 32,767, or some weights are above 1e15, so the "
        "rest of this pass is balanced by the server. The values are the same. transfer='direct' "
        "does so from the start."
    )
    ABANDONED = (
        "The launched server at {url} (process {pid}) has lost its client, but runs until this "
        "process ends, since a copy, a forked child or its url may still use it. Keep the client "
        "and call client.close(), or launch in a with block."
    )

    def __call__(self, **facts: object) -> str:
        return self.value.format(**facts)


def about(sample: str, clause: str) -> str:
    return f"Sample {sample!r}: {clause}."


def warn(messages: Iterable[str]) -> None:
    """Issue warnings at the user's own line."""
    for message in messages:
        level, frame = 1, sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("hicserve."):
            level, frame = level + 1, frame.f_back
        warnings.warn(message, HicserveWarning, stacklevel=level)
