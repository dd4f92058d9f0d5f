"""Giving a batch as narrow counts and their weights, for the client to multiply."""

from dataclasses import dataclass, replace
from typing import Self

from hicserve._wire.requests import WEIGHTS
from hicserve.app.dispatch.routing import Router
from hicserve.app.planning.limits import Limits, check_size
from hicserve.app.planning.plan import MatrixOutput, Output, PlacedJobs, Plan
from hicserve.workers.protocol.jobs import FillWeights, SegmentRef

_WINDOWS_A_JOB = 256


@dataclass(frozen=True)
class WeightsOutput(Output):
    """Item k holds the weights of a window's rows, then those of its columns."""

    matrices: MatrixOutput

    def items(self, start: int, end: int) -> Self:
        return replace(self, leading=(end - start,), matrices=self.matrices.items(start, end))

    def jobs(self, router: Router, segment: SegmentRef, offset: int) -> PlacedJobs:
        for start in range(0, self.count, _WINDOWS_A_JOB):
            part, views = slice(start, start + _WINDOWS_A_JOB), self.matrices.views
            chosen = [views[number] for number in self.matrices.source_of[part].tolist()]
            at = offset + start * self.item_nbytes
            yield None, FillWeights(segment.number, chosen, self.matrices.windows[part], at)


def as_counts(plan: Plan, dtype: str, limits: Limits) -> Plan:
    """The plan has no steps."""
    counts = replace(plan.matrices, dtype=dtype)
    weights = WeightsOutput(WEIGHTS, counts.leading, (sum(counts.item_shape),), "float64", counts)
    plan = replace(plan, main=counts, further=(*plan.further, weights))
    check_size(limits, plan.outputs)
    return plan
