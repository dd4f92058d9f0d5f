"""Which matrices lie behind a view, below the cache."""

from collections.abc import Hashable

from hicserve._arrays import Array
from hicserve._memory.lru import Lru
from hicserve.workers import held
from hicserve.workers.derived.weights import WeightedMatrix
from hicserve.workers.matrix.interface import Matrix
from hicserve.workers.matrix.stored import StoredMatrix
from hicserve.workers.protocol.derived import Derivation
from hicserve.workers.protocol.files import FileVersion
from hicserve.workers.protocol.views import View
from hicserve.workers.readers.open_files import OpenFiles

# Of a sum of more files, a job that reads none leaves it to the front end's scan to see a change.
_MOST_CONFIRMED = 8
_KEPT_PARTS = 100_000


class Stacks:
    def __init__(self, files: OpenFiles, pages: Lru[Hashable, Array], notes: dict[str, str]):
        self._files = files
        self._pages = pages
        self._notes = notes
        self._derivations: Lru[str, tuple[Derivation, dict[FileVersion, str]]] = Lru(_KEPT_PARTS)

    def use(self, view: View) -> None:
        """Record that the current job depends on a view's files, even if it reads none."""
        self._files.use(view.sample, view.file)
        if view.parts:
            for version, sample in self._derivation(view)[1].items():
                self._files.use(sample, version)

    def build(self, view: View) -> Matrix:
        if view.parts:
            # Its kernels are compiled on first use.
            from hicserve.workers.derived.matrix import DerivedMatrix

            derivation = self._derivation(view)[0]
            matrix: Matrix = DerivedMatrix(view, self._notes, derivation, self.build, self._pages)
        else:
            matrix = StoredMatrix(view, self._notes, self._files, self._pages)
        return WeightedMatrix(view, matrix, self._pages) if view.computed_weights else matrix

    def _derivation(self, view: View) -> tuple[Derivation, dict[FileVersion, str]]:
        found = self._derivations.get(view.parts)
        if found is None:
            derivation: Derivation = held.fetch(view.parts)
            files = {part.view.file: part.view.sample for part in derivation.parts}
            found = derivation, files if len(files) <= _MOST_CONFIRMED else {}
            self._derivations.put(view.parts, found, len(derivation.parts))
        return found
