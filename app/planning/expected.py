"""A sample's expected contact frequencies: summed by the workers once, then kept."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from hicserve._arrays import Floats
from hicserve._genome.bins import Bins
from hicserve._memory.lru import Lru
from hicserve.app.dispatch.pool import Pool
from hicserve.app.dispatch.tasks import Memo, gather
from hicserve.workers.protocol.jobs import CountValid, SumDiagonals
from hicserve.workers.protocol.views import View

_KEPT_BYTES = 512 << 20
_ROWS_A_JOB = 4096
_CHROMOSOMES_AT_ONCE = 4


@dataclass
class Totals:
    """Sums of values and numbers of unmasked pixels, for one chromosome or the genome."""

    cis: Floats  # by distance
    cis_pixels: Floats
    trans: dict[int, float]  # with each later chromosome
    valid_bins: int

    def curve(self, length: int) -> Floats:
        """The mean at the first `length` distances."""
        sums, pixels = self.cis[:length], self.cis_pixels[:length]
        return sums / np.where(pixels > 0, pixels, np.nan)


class ExpectedStore:
    """A view includes its file's version, so nothing here is used after the file changes."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._memo = Memo()
        self._kept: Lru[Hashable, Hashable] = Lru(_KEPT_BYTES, self._memo.forget)

    async def chromosome(self, view: View, bins: Bins, chrom: int) -> Totals:
        key = (view.key, view.weight, view.divisive, chrom)
        return self._keep(key, await self._memo.get(key, lambda: self._sum(view, bins, chrom)))

    async def between(self, view: View, bins: Bins, chroms: tuple[int, int]) -> float:
        """The mean between two chromosomes."""
        first, second = sorted(chroms)
        totals = await self.chromosome(view, bins, first)
        pixels = totals.valid_bins * (await self.chromosome(view, bins, second)).valid_bins
        return totals.trans.get(second, 0.0) / pixels if pixels else np.nan

    async def genome(self, view: View, bins: Bins) -> tuple[Totals, float]:
        """All chromosomes pooled, and the mean of all trans pixels."""
        key = (view.key, view.weight, view.divisive)
        totals, trans = await self._memo.get(key, lambda: self._pool_all(view, bins))
        return self._keep(key, totals), trans

    def _keep(self, key: Hashable, totals: Totals) -> Totals:
        if self._kept.get(key) is None:
            self._kept.put(key, key, 2 * totals.cis.nbytes + 100 * (len(totals.trans) + 10))
        return totals

    async def _sum(self, view: View, bins: Bins, chrom: int) -> Totals:
        lo, hi = bins.offsets[chrom : chrom + 2]
        pixels, valid = await self._pool.run_one(CountValid(view, (lo, hi)))
        totals = Totals(np.zeros(hi - lo), pixels, {}, valid)
        # The cuts are fixed and added in order, so the sums do not depend on the worker count.
        cuts = [(row, min(row + _ROWS_A_JOB, hi)) for row in range(lo, hi, _ROWS_A_JOB)]
        step = 4 * self._pool.size
        for start in range(0, len(cuts), step):
            some = cuts[start : start + step]
            jobs = [(None, SumDiagonals(view, bins.offsets, chrom, rows)) for rows in some]
            for cis, trans in await self._pool.run(jobs):
                totals.cis += cis
                for other, value in trans.items():
                    totals.trans[other] = totals.trans.get(other, 0.0) + value
        return totals

    async def _pool_all(self, view: View, bins: Bins) -> tuple[Totals, float]:
        longest = int(np.diff(bins.offsets).max())
        pooled = Totals(np.zeros(longest), np.zeros(longest), {}, 0)
        trans_sum, trans_pixels = 0.0, 0
        chroms = range(len(bins.offsets) - 1)
        for start in chroms[::_CHROMOSOMES_AT_ONCE]:
            some = chroms[start : start + _CHROMOSOMES_AT_ONCE]
            for totals in await gather(self._sum(view, bins, chrom) for chrom in some):
                pooled.cis[: len(totals.cis)] += totals.cis
                pooled.cis_pixels[: len(totals.cis)] += totals.cis_pixels
                trans_sum += sum(totals.trans.values())
                trans_pixels += pooled.valid_bins * totals.valid_bins
                pooled.valid_bins += totals.valid_bins
        return pooled, trans_sum / trans_pixels if trans_pixels else np.nan
