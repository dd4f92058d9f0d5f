"""Finished windows of transforms, so that a fixed list of windows is not computed in each epoch."""

import hashlib
import io
import pickle
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from hicserve._arrays import Array
from hicserve._memory.lru import Lru
from hicserve._steps.base import Trait
from hicserve._steps.chain import before_fold, having
from hicserve._steps.shapes import WindowShape
from hicserve.workers.cache.matrix import Tally
from hicserve.workers.cache.ring import Name, digest
from hicserve.workers.cache.shared import SharedCache
from hicserve.workers.jit import kernel
from hicserve.workers.protocol.views import View
from hicserve.workers.protocol.windows import BLANK, Window

_RECIPE_BYTES = 4 << 20
# Smaller entries would push tiles out of the ring's index, long before the ring is full.
_LEAST_BYTES = 4 << 10


class ResultKind(NamedTuple):
    """What all windows of one view, dtype, shape and pair of chromosomes have in common."""

    key: str  # empty if a step draws a random number for each example
    shape: tuple[int, ...]  # of a result
    mirrors: bool  # the result on one strand is that on the other, in another order


class Results:
    """An entry is a result in its dtype. Its form is the flips that it was made with."""

    def __init__(
        self,
        cache: SharedCache | None,
        tally: Tally,
        notes: dict[str, str],
        confirm: Callable[[], None],
    ) -> None:
        """`confirm` raises if a file has changed that was read."""
        self._cache = cache
        self._tally = tally
        self._notes = notes
        self._confirm = confirm
        self._recipes: Lru[Hashable, ResultKind] = Lru(_RECIPE_BYTES)

    def recipe(self, packed: bytes, view: View, window: Window, dtype: str) -> ResultKind:
        """`packed` is the view as it was sent."""
        diagonal = window[0:12:2] == window[1:12:2]
        chroms = None if window.axes else (window.row_chrom, window.column_chrom)
        sides = window.height, window.width
        name = packed, dtype, sides, diagonal, chroms
        return self._recipes.get(name) or self._recipes.put(
            name, _recipe(view, dtype, sides, diagonal, chroms), len(packed)
        )

    def write(
        self,
        recipe: ResultKind,
        view: View,
        window: Window,
        out: Array,
        compute: Callable[[Array], None],
    ) -> None:
        """Fill `out` from the cache, or else as `compute` fills an array."""
        cache = self._cache
        if cache is None or not recipe.key or window.key == BLANK:
            return compute(out)
        name, flips = _name(recipe, window), 2 * window.flip_rows + window.flip_columns
        if (entry := cache.ring.get(name)) is not None:
            position, kept_flips, content = entry
            _copy(np.ndarray(out.shape, out.dtype, content), out, flips ^ kept_flips)
            if cache.ring.is_intact(position):
                self._tally.hits += 1
                return None
        length = max(out.nbytes, _LEAST_BYTES)
        if not cache.admits_result(name, length):
            return compute(out)
        content = np.zeros(length, np.uint8)  # not `out`, to which a client may write
        compute(own := np.ndarray(out.shape, out.dtype, content))
        out[...] = own
        # What comes with a warning is computed each time, and so warns each time.
        if not any(key.startswith(view.key) for key in self._notes):
            self._confirm()
            cache.ring.put(name, flips, content)
        return None


def _recipe(
    view: View, dtype: str, sides: tuple[int, int], diagonal: bool, chroms: tuple[int, int] | None
) -> ResultKind:
    steps = [step for step, _ in view.steps]
    before, last = [], WindowShape.of(sides, True)
    for step in steps:
        before.append(last)
        # Without its tables, which the front end has checked, a step may refuse other values.
        last = step.after(last)._replace(values="contacts")
    # `run_steps` turns a window before its fold. A triangle is then the same half, reordered.
    mirrors = last.fold is None or (
        last.fold.form == "triangle"
        and before_fold(steps) == len(steps) - 1
        and view.symmetric
        and diagonal
        and all(each.on_diagonal and each.rows == each.columns for each in before)
    )
    if having(Trait.RANDOM, steps):
        return ResultKind("", last.shape, mirrors)
    # The file's key stands for it, since a URL that is signed anew is still the same file.
    fields = view._asdict() | {
        "file": view.file.key,
        "steps": [(vars(step), _for_pair(given, chroms)) for step, given in view.steps],
    }
    pickler = pickle.Pickler(text := io.BytesIO())
    pickler.fast = True  # so that the bytes do not tell which equal objects are one and the same
    pickler.dump((fields, dtype, mirrors))
    return ResultKind(hashlib.blake2b(text.getvalue()).hexdigest(), last.shape, mirrors)


def _for_pair(given: Any, chroms: tuple[int, int] | None) -> Any:
    """A step's input, without the patches that only the other windows of its batch need."""
    if isinstance(given, tuple):
        return [_for_pair(part, chroms) for part in given]
    return given.get(chroms) if isinstance(given, dict) and chroms else given


def _name(recipe: ResultKind, window: Window) -> Name:
    flips = (0, 0) if recipe.mirrors else (window.flip_rows, window.flip_columns)
    same = window._replace(flip_rows=flips[0], flip_columns=flips[1], key=0)
    return (*digest(f"{recipe.key}{tuple(same)}"), 0, 0)


def _copy(kept: Array, out: Array, flips: int) -> None:
    if not flips:
        out[...] = kept
    elif out.ndim == 2:
        out[...] = kept[:: -1 if flips & 2 else 1, :: -1 if flips & 1 else 1]
    else:
        bits = f"u{out.itemsize}"
        # The copy reads memory in order. After it, the kernel's jumps stay in the CPU's cache.
        _mirror_triangle(kept.view(bits).copy(), out.view(bits))


@kernel(*(f"void(u{size}[::1], u{size}[::1])" for size in (1, 2, 4, 8)))
def _mirror_triangle(kept: Array, out: Array) -> None:
    """Each diagonal is reversed. The row of m pixels starts m (m + 1) / 2 from the end."""
    total = len(out)
    rows, filled = int(np.sqrt(2 * total)), 0
    for i in range(rows):
        target, at = out[filled : filled + rows - i], total - (i + 1) * (i + 2) // 2
        for k in range(len(target)):
            target[k] = kept[np.uint64(at)]
            at -= i + k + 1
        filled += len(target)
