"""The mean of the windows around many features."""

from collections import defaultdict

import numpy as np
from starlette.responses import Response

from hicserve._genome.regions import Locus
from hicserve._wire import npy
from hicserve._wire.requests import PileupRequest
from hicserve.app.http import replies
from hicserve.app.http.request_state import Exchange
from hicserve.app.planning.matrices import Plan, check_counts, check_windows
from hicserve.app.planning.sources import Axis, Source, open_sources, window_between
from hicserve.app.settings import Settings
from hicserve.errors import InvalidRequestError, OutOfRangeError, RegionError
from hicserve.transforms import ObservedOverExpected
from hicserve.workers.protocol.jobs import PileUp
from hicserve.workers.protocol.windows import Window, stored_rows

# Windows are grouped by position alone, so the order of summing never depends on the workers.
_ROWS_A_JOB = 512
_CELLS_A_JOB = 1 << 22
_BYTES_AT_ONCE = 64 << 20


async def pile_up(exchange: Exchange, request: PileupRequest) -> Response:
    service = exchange.service
    check_counts(service.settings, len(request.features), len(request.transform or []))
    if request.over_expected:
        request = request.model_copy(
            update={"transform": [ObservedOverExpected(), *(request.transform or [])]}
        )
    source = (await open_sources(service.catalog, [request.sample], request))[request.sample]
    count = len(request.features)
    plan = await service.compute(count, lambda: _lay_out(request, source, service.settings))
    await plan.prepare(service)
    groups = await service.compute(count, lambda: _group(source, plan))
    recipe = plan.recipes[request.sample]
    jobs = [(service.router.home(source.view, some[0]), PileUp(recipe, some)) for some in groups]

    # Each job answers with a float64 and an int64 array.
    answer = 16 * int(np.prod(plan.item_shape))
    step = max(1, _BYTES_AT_ONCE // answer)
    async with service.staging.hold(answer * (min(step, len(jobs)) + 1)):
        total, seen = np.zeros(plan.item_shape), np.zeros(plan.item_shape, np.int64)
        for start in range(0, len(jobs), step):
            for sums, counts in await service.pool.run(jobs[start : start + step]):
                total += sums
                seen += counts
        with np.errstate(all="ignore"):
            mean = (total / seen).astype(request.dtype)
    if np.isinf(mean).any():
        raise InvalidRequestError(f"The mean is too large for {request.dtype}. Use float64.")
    parts = [npy.header(mean.shape, request.dtype), mean.tobytes()]
    return await replies.buffered(exchange, plan.manifest(service), parts, replies.NPY)


def _lay_out(request: PileupRequest, source: Source, settings: Settings) -> Plan:
    bins = source.bins
    if request.bins is not None or request.dtype.startswith("int") or request.flank < 0:
        raise InvalidRequestError(
            "A pile-up takes a float dtype, a flank of 0 or more, and no bins."
        )
    if bins.resolution is None:
        raise InvalidRequestError("A pile-up needs bins of one size. Choose such a sample.")
    reach = request.flank // bins.resolution

    def around(locus: Locus) -> Axis:
        chrom, region = bins.chromosomes.locate(locus)
        middle = (region.start + region.end) // 2
        centre = bins.cover(chrom, middle, middle + 1)[0]
        return chrom, centre - reach, centre + reach + 1, request.by_strand and region.strand == "-"

    plan = Plan(request, {request.sample: source}, ())
    for index, (first, second) in enumerate(request.features):
        try:
            rows = around(first)
            window = window_between(bins, rows, rows if second is None else around(second))
            if window.padded and request.edge == "error":
                raise OutOfRangeError("Its window passes a chromosome's end. Use edge='skip'.")
        except RegionError as error:
            raise type(error)(f"features[{index}]: {error}") from None
        if request.edge == "pad" or not window.padded:
            plan.items.append((request.sample, window))
    skipped = len(request.features) - len(plan.items)
    if not plan.items:
        raise OutOfRangeError("Every window passes a chromosome's end. Use a smaller flank.")
    if skipped:
        plan.warnings.append(
            f"{skipped:,} of {len(request.features):,} features were skipped, since their "
            "windows pass a chromosome's end. edge='pad' includes them."
        )
    check_windows(plan, settings)
    return plan


def _group(source: Source, plan: Plan) -> list[list[Window]]:
    by_rows: defaultdict[int, list[Window]] = defaultdict(list)
    for _, window in sorted(plan.items):
        by_rows[stored_rows(window.inside, source.view.symmetric)[0] // _ROWS_A_JOB].append(window)
    window = plan.items[0][1]
    most = max(1, min(512, _CELLS_A_JOB // (window.height * window.width)))
    return [some[k : k + most] for some in by_rows.values() for k in range(0, len(some), most)]
