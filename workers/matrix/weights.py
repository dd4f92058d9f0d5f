"""What is wrong with a weight column."""

import numpy as np

from hicserve.errors import UnreadableFileError, WeightError
from hicserve.workers.matrix.interface import Matrix
from hicserve.workers.protocol.files import WeightFlaws
from hicserve.workers.protocol.jobs import FindWeightFlaws
from hicserve.workers.readers.failures import may_pass


def find_flaws(matrix: Matrix, job: FindWeightFlaws) -> WeightFlaws:
    """In the chromosomes between the job's offsets, which are numbered from the first of them."""
    lo = job.offsets[0]
    try:
        weights = matrix.weights(lo, job.offsets[-1])
    except (UnreadableFileError, WeightError) as error:
        if may_pass(error):
            raise
        return WeightFlaws()  # damage is reported by the windows that meet it
    finite = np.diff((lo + np.flatnonzero(np.isfinite(weights))).searchsorted(job.offsets))
    empty = np.flatnonzero((finite == 0) & (np.diff(job.offsets) > 0))
    return WeightFlaws(frozenset(empty.tolist()), lo + np.flatnonzero(weights == 0))
