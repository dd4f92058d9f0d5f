"""Looking for the flaws of a remote weight column in each chromosome when it is first read."""

import itertools

from hicserve.app.dispatch.tasks import gather
from hicserve.app.planning.plan import MatrixOutput, Plan


async def check_remote_weights(plan: Plan) -> None:
    """After this, the plan's warnings are as if all columns had been read whole."""
    checks = []
    for output in plan.outputs:
        if isinstance(output, MatrixOutput) and any(one.unchecked for one in output.sources):
            chroms = set(output.windows.chroms.ravel().tolist())
            for number, source in enumerate(output.sources):
                if not chroms.isdisjoint(source.unchecked):
                    own = output.windows.chroms[output.source_of == number].ravel().tolist()
                    new = sorted(source.unchecked.intersection(own))
                    checks += [(source, run) for run in _runs(new)]
    if checks:
        await gather(source.check_weights(run) for source, run in checks)


def _runs(ascending: list[int]) -> list[range]:
    groups = itertools.groupby(enumerate(ascending), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return [range(run[0], run[-1] + 1) for run in runs]
