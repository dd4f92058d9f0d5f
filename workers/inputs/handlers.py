"""What a worker does for the jobs on genomes and tracks. Their readers load on first use."""

from collections.abc import Callable
from typing import Any

from hicserve.workers.cache.shared import SharedCache
from hicserve.workers.mappings import Mappings
from hicserve.workers.protocol import inputs
from hicserve.workers.readers.open_files import OpenFiles


def input_handlers(
    files: OpenFiles, mappings: Mappings, cache: SharedCache | None
) -> dict[type, Callable[[Any], Any]]:
    indexes: dict[str, bytes] = {}

    def on_genome(job: inputs.DescribeGenome | inputs.FillDNA) -> inputs.InputDescription | None:
        if isinstance(job, inputs.FillDNA):
            indexes.update(job.indexes)  # first of all, since they are sent only once
        from hicserve.workers.inputs import dna

        if isinstance(job, inputs.DescribeGenome):
            return dna.describe(files, job)
        dna.fill(files, indexes, mappings.bytes_of(job.segment), job)
        return None

    def on_track(job: inputs.DescribeTrack | inputs.FillTracks) -> inputs.InputDescription | None:
        from hicserve.workers.inputs import tracks

        if isinstance(job, inputs.DescribeTrack):
            return tracks.describe(files, cache, job)
        tracks.fill(files, cache, mappings.bytes_of(job.segment), job)
        return None

    return {
        inputs.DescribeGenome: on_genome,
        inputs.FillDNA: on_genome,
        inputs.DescribeTrack: on_track,
        inputs.FillTracks: on_track,
    }
