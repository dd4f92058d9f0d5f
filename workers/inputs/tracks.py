"""The binned signal of bigWig tracks."""

import functools
import math

import numpy as np

from hicserve._arrays import Array, Floats
from hicserve._wire.inputs import TrackStep
from hicserve.errors import DtypeOverflowError
from hicserve.transforms import Clip, Log, Scale
from hicserve.workers import progress
from hicserve.workers.cache.shared import SharedCache, TrackPages
from hicserve.workers.protocol.files import FileVersion
from hicserve.workers.protocol.inputs import DescribeTrack, FillTracks, InputDescription, Stretch
from hicserve.workers.readers.bigwig import BigWig
from hicserve.workers.readers.open_files import OpenFiles
from hicserve.workers.readers.sources import open_source

_PIECE = 1 << 16  # bins that are held in float64 at once


def describe(files: OpenFiles, cache: SharedCache | None, job: DescribeTrack) -> InputDescription:
    with files.using("Track", job.sample, job.file, lambda: _open(files, job.file, cache)) as track:
        return InputDescription("bigwig", track.chromsizes, b"")


def fill(files: OpenFiles, cache: SharedCache | None, memory: Array, job: FillTracks) -> None:
    for stretches, offset in job.items:
        shape = (len(stretches), job.length)[:: -1 if job.channels_last else 1]
        item: Array = np.ndarray(shape, job.dtype, memory, offset)
        for stretch, out in zip(stretches, item.T if job.channels_last else item, strict=True):
            opener = functools.partial(_open, files, stretch.file, cache)
            with files.using("Track", stretch.name, stretch.file, opener) as track:
                _write(track, stretch, job, out[::-1] if stretch.reverse else out)
            progress.report()


def _open(files: OpenFiles, file: FileVersion, cache: SharedCache | None) -> BigWig:
    pages = None if cache is None else TrackPages(cache, file)
    return BigWig(open_source(file, files.settings), pages, file.key)


def _write(track: BigWig, stretch: Stretch, job: FillTracks, out: Array) -> None:
    chrom, start, resolution = stretch.chrom, stretch.start, job.resolution
    finish = functools.partial(_finish, job)
    if out.dtype != np.float16 and not job.steps:
        track.means(chrom, start, resolution, job.missing, out)
    elif out.dtype == np.float32 and resolution == 1:
        track.bases(chrom, start, job.missing, finish, out)
    else:
        for first in range(0, len(out), _PIECE):
            values = np.empty(min(_PIECE, len(out) - first))
            track.means(chrom, start + first * resolution, resolution, job.missing, values)
            out[first : first + _PIECE] = finish(values)


def _finish(job: FillTracks, values: Floats) -> Array:
    """The values after the steps, in the result's dtype."""
    values = functools.reduce(_apply, job.steps, values)
    converted = values.astype(job.dtype)
    lost = np.isinf(converted) & np.isfinite(values)
    if lost.any():
        raise DtypeOverflowError(
            f"it has the value {values[lost][0].item()!r}, which {job.dtype} cannot hold. "
            "Ask for a wider float dtype."
        )
    return converted


def _apply(values: Floats, step: TrackStep) -> Floats:
    if isinstance(step, Clip):
        low, high = (-np.inf if step.min is None else step.min), step.max
        return np.clip(values, low, np.inf if high is None else high)
    if isinstance(step, Scale):
        return values * step.factor + step.offset
    if isinstance(step, Log):
        logs = np.log1p(values) if step.pseudocount == 1 else np.log(values + step.pseudocount)
        return logs if step.base is None else logs / math.log(step.base)
    return np.where(np.isfinite(values), values, step.value)
