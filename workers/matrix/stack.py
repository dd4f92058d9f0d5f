"""Which matrices lie behind a view, below the cache."""

from collections.abc import Hashable

from hicserve._arrays import Array
from hicserve._memory.lru import Lru
from hicserve.workers.matrix.interface import Matrix
from hicserve.workers.matrix.stored import StoredMatrix
from hicserve.workers.protocol.views import View
from hicserve.workers.readers.open_files import OpenFiles


class Stacks:
    def __init__(self, files: OpenFiles, pages: Lru[Hashable, Array], notes: dict[str, str]):
        self._files = files
        self._pages = pages
        self._notes = notes

    def use(self, view: View) -> None:
        """Record that the current job depends on a view's files, even if it reads none."""
        self._files.use(view.sample, view.file)

    def build(self, view: View) -> Matrix:
        return StoredMatrix(view, self._notes, self._files, self._pages)
