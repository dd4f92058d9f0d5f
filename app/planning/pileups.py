"""Planning a pile-up: the windows around many features."""

import numpy as np

from hicserve._wire.requests import PileupRequest
from hicserve.app.catalog.samples import Source
from hicserve.app.planning.limits import Limits, check_size, common_shape
from hicserve.app.planning.plan import MATRICES, MatrixOutput, Plan
from hicserve.app.planning.windows import region_columns
from hicserve.errors import InvalidRequestError, OutOfRangeError
from hicserve.transforms import ObservedOverExpected
from hicserve.workers.protocol.windows import Windows

_FARTHEST = 2**50  # bins; beyond any limit, and within int64


def plan_pileup(request: PileupRequest, source: Source, limits: Limits) -> Plan:
    """The plan's output has the shape of one window, and the rows of all that are averaged."""
    bins, label = source.bins, "features[{}]".format
    if request.bins is not None or request.dtype.startswith("int") or request.flank < 0:
        raise InvalidRequestError(
            "A pile-up takes a float dtype, a flank of 0 or more, and no bins."
        )
    if bins.resolution is None:
        raise InvalidRequestError("A pile-up needs bins of one size. Choose such a sample.")
    reach = min(request.flank // bins.resolution, _FARTHEST)
    chroms, start, end, flips = region_columns(bins.chromosomes, request.features, label)
    middle = (start + end) // 2
    centre = bins.cover(chroms, middle, middle + 1)[0]
    windows = Windows.from_axes(
        centre - reach,
        centre + reach + 1,
        bins.limits[:, chroms],
        chroms,
        flips * request.by_strand,
    )

    padded, warnings = windows.are_padded(), []
    if padded.any() and request.edge == "error":
        raise OutOfRangeError(
            f"{label(padded.argmax())}: Its window passes a chromosome's end. Use edge='skip'."
        )
    if padded.any() and request.edge == "skip":
        if padded.all():
            raise OutOfRangeError("Every window passes a chromosome's end. Use a smaller flank.")
        windows = windows[~padded]
        warnings.append(
            f"{padded.sum():,} of {len(padded):,} features were skipped, since their "
            "windows pass a chromosome's end. edge='pad' includes them."
        )
    steps = [*([ObservedOverExpected()] * request.over_expected), *(request.transform or [])]
    shape = common_shape(limits, windows, steps, True, label)
    only = np.zeros(len(windows), np.int64)
    output = MatrixOutput(MATRICES, (), shape, request.dtype, (source,), only, windows, steps)
    check_size(limits, [output])
    return Plan(output, {request.sample: source.reading}, [], warnings)
