"""Telling a failure of the system from a fault of the file."""

import errno
import re

NO_DESCRIPTORS = (errno.EMFILE, errno.ENFILE)
_PASSING = (
    *NO_DESCRIPTORS,
    *(errno.EACCES, errno.EPERM, errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN),
)
# h5py raises several types, and all quote the system's error so.
_QUOTED = re.compile(r"\berrno = (\d+)")


def error_number(error: BaseException) -> int | None:
    quoted = _QUOTED.search(str(error))
    return int(quoted[1]) if quoted else getattr(error, "errno", None)


def may_pass(error: BaseException) -> bool:
    """Whether the same read of the same file may succeed later. It must not become a finding."""
    return error_number(error) in _PASSING
