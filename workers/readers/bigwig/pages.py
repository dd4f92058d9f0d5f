"""The form in which a track is cached: the runs of `PAGE` bases, in one array of uint16.

A page is the runs' float32 values and then their last bases, six bytes a run. Where that would
save little, it is a value for each base instead.
"""

import numpy as np

from hicserve._arrays import Array

PAGE = 1 << 16
_EVERY_BASE = np.arange(PAGE, dtype=np.uint16)


def cut_pages(lasts: Array, values: Array) -> list[Array]:
    """Pages from runs that start at 0 and cover a whole number of them."""
    starts = np.arange(0, int(lasts[-1]), PAGE, dtype=lasts.dtype)
    firsts, finals = lasts.searchsorted(starts), lasts.searchsorted(starts + (PAGE - 1))
    pages = []
    for first, final in zip(firsts.tolist(), finals.tolist(), strict=True):
        count = final + 1 - first
        page = np.empty(3 * count, np.uint16)
        page[: 2 * count] = values[first : final + 1].view(np.uint16)
        page[2 * count : -1] = lasts[first:final]  # the cast drops the page's number
        page[-1] = PAGE - 1
        if count > PAGE // 2:
            lengths: Array = np.diff(page[2 * count :].astype(np.intp), prepend=-1)
            page = values[first : final + 1].repeat(lengths).view(np.uint16)
        pages.append(page)
    return pages


def runs_of(page: Array) -> tuple[Array, Array]:
    """The last bases and the values."""
    if len(page) == 2 * PAGE:
        return _EVERY_BASE, page.view(np.float32)
    split = len(page) // 3 * 2
    return page[split:], page[:split].view(np.float32)
