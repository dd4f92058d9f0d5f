"""What a worker does for the jobs on genomes and tracks. Their readers load on first use."""

from collections.abc import Callable, Hashable
from typing import Any

from hicserve._arrays import Array
from hicserve._memory.lru import Lru
from hicserve.workers.cache.blocks import BlockCache
from hicserve.workers.mappings import Mappings
from hicserve.workers.protocol import inputs
from hicserve.workers.readers.open_files import OpenFiles


def input_handlers(
    files: OpenFiles, mappings: Mappings, cache: BlockCache
) -> dict[type, Callable[[Any], Any]]:
    indexes: dict[str, bytes] = {}
    pages: Lru[Hashable, Array] | None = Lru(cache.budget // 2) if cache.budget else None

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
            return tracks.describe(files, pages, job)
        try:
            tracks.fill(files, pages, mappings.bytes_of(job.segment), job)
        finally:
            cache.reserve(pages.spent if pages else 0)
        return None

    return {
        inputs.DescribeGenome: on_genome,
        inputs.FillDNA: on_genome,
        inputs.DescribeTrack: on_track,
        inputs.FillTracks: on_track,
    }
