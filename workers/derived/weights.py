"""A matrix with weights that the front end has computed."""

from collections.abc import Hashable, Iterator

import numpy as np

from hicserve._arrays import Array, Floats
from hicserve._memory.lru import Lru
from hicserve.workers import held
from hicserve.workers.matrix.interface import Matrix
from hicserve.workers.protocol.views import View
from hicserve.workers.protocol.windows import Rect
from hicserve.workers.readers.interface import PAGE, Rows


class WeightedMatrix(Matrix):
    def __init__(self, view: View, inner: Matrix, pages: Lru[Hashable, Array]) -> None:
        super().__init__(view, inner.notes)
        self._inner = inner
        self._pages = pages

    def rows(self, area: Rect) -> Iterator[Rows]:
        return self._inner.rows(area)

    def weights(self, lo: int, hi: int) -> Floats:
        if lo == hi:
            return np.empty(0)
        first, last = lo // PAGE, (hi - 1) // PAGE
        pages = [self._page(number) for number in range(first, last + 1)]
        joined = pages[0] if first == last else np.concatenate(pages)
        return joined[lo - first * PAGE : hi - first * PAGE]

    def _page(self, number: int) -> Floats:
        key = self.view.computed_weights
        page = self._pages.get((key, number))
        if page is None:
            page = np.array(held.fetch(key, slice(number * PAGE, (number + 1) * PAGE)))
            self._pages.put((key, number), page, page.nbytes)
        return page
