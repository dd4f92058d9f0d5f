"""What a worker does for each kind of job."""

import functools
import logging
from typing import Any

import numpy as np
import pydantic_core

from hicserve._arrays import Array, Floats, Ints
from hicserve._genome.bins import Bins
from hicserve.errors import HicserveError, LimitError, WorkerError
from hicserve.workers.matrix.values import convert, write_share
from hicserve.workers.protocol import jobs
from hicserve.workers.protocol.files import FileVersion, Overview, Survey
from hicserve.workers.protocol.windows import Window, stored_rows
from hicserve.workers.workbench import Workbench

logger = logging.getLogger("hicserve")

# Modules that few servers need are imported by their handlers: workers start sooner, and
# compile those kernels only on first use.


def answer(job: jobs.Job[Any], bench: Workbench) -> jobs.Reply:
    """Run a job. Its result stands only if its files did not change meanwhile."""
    result, error = None, None
    try:
        try:
            result = _handle(job, bench)
        finally:
            bench.library.confirm()
    except HicserveError as typed:
        error = typed
    except MemoryError:
        error = LimitError(f"A worker ran out of memory on {job.subject!r}. Ask for less at once.")
    except Exception as unforeseen:
        logger.exception("A job failed.")
        error = WorkerError(f"A job on sample {job.subject!r} failed: {unforeseen!r}.")
    notes = tuple(bench.library.notes)
    bench.library.notes.clear()
    return jobs.Reply(None if error else result, error, notes, bench.cache.counters)


@functools.singledispatch
def _handle(job: jobs.Job[Any], bench: Workbench) -> Any:
    raise TypeError(f"No handler for {type(job).__name__}.")


@_handle.register
def _stat_remote(job: jobs.StatRemote, bench: Workbench) -> FileVersion:
    from hicserve.workers.readers.remote import remote_version

    try:
        return remote_version(job.file.location, bench.library.resources.remote_timeout)
    except HicserveError as error:
        raise type(error)(f"Sample {job.sample!r}: {error}") from None


@_handle.register
def _survey(job: jobs.SurveyFile, bench: Workbench) -> Survey:
    with bench.library.reading(job.sample, job.file) as file:
        return file.survey(job.group)


@_handle.register
def _describe(job: jobs.DescribeSample, bench: Workbench) -> Overview:
    with bench.library.reading(job.sample, job.file) as file:
        return file.overview(job.group)


@_handle.register
def _load_bins(job: jobs.LoadBins, bench: Workbench) -> Bins:
    with bench.library.reading(job.sample, job.file) as file:
        return file.bins(job.group)


@_handle.register
def _fill(job: jobs.Fill, bench: Workbench) -> None:
    memory = bench.mappings.bytes_of(job.segment.number)
    dtype = np.dtype(job.dtype)
    for recipe, window, lo, hi, offset in job.pieces:
        if recipe.steps:
            values = _evaluate(bench, recipe, window)
            convert(recipe.view, values, np.ndarray(values.shape, dtype, memory, offset))
        else:
            out: Array = np.ndarray((window.height, window.width), dtype, memory, offset)
            write_share(bench, recipe.view, window, lo, hi, out)


@_handle.register
def _pile_up(job: jobs.PileUp, bench: Workbench) -> tuple[Floats, Ints]:
    total: Any = 0.0
    count: Any = 0
    for window in job.windows:
        values = _evaluate(bench, job.recipe, window)
        finite = np.isfinite(values)
        total += np.where(finite, values, 0.0)
        count += finite
    return total, count


@_handle.register
def _encode_json(job: jobs.EncodeJson, bench: Workbench) -> bytes:
    values = _evaluate(bench, job.recipe, job.window)
    converted = np.empty(values.shape, job.dtype)
    convert(job.recipe.view, values, converted)
    text = pydantic_core.to_json(converted.tolist(), inf_nan_mode="strings")
    return text.replace(b'"NaN"', b"null")


@_handle.register
def _draw_heatmap(job: jobs.DrawHeatmap, bench: Workbench) -> bytes:
    from hicserve.workers.encoders.heatmap import draw

    steps = [step for step, _ in job.recipe.steps]
    return draw(_evaluate(bench, job.recipe, job.window), steps, job.scale, job.vmin, job.vmax)


@_handle.register
def _read_sparse(job: jobs.ReadSparse, bench: Workbench) -> bytes:
    from hicserve.workers.encoders.sparse import read_npz

    return read_npz(bench, job)


@_handle.register
def _draw_tile(job: jobs.DrawTile, bench: Workbench) -> bytes:
    from hicserve.workers.encoders.higlass import draw_tile

    return draw_tile(bench, job)


@_handle.register(jobs.AddUp)
@_handle.register(jobs.FindMasked)
@_handle.register(jobs.CountValid)
@_handle.register(jobs.SumDiagonals)
def _scan(job: jobs.ViewJob[Any], bench: Workbench) -> Any:
    from hicserve.workers.matrix.sums import scan

    bench.library.use(job.view.sample, job.view.file)
    return scan(job, bench.library)


def _evaluate(bench: Workbench, recipe: jobs.Recipe, window: Window) -> Floats:
    """A whole window after its steps."""
    if recipe.steps:
        from hicserve.workers.steps.chain import run_chain

        return run_chain(bench, recipe, window)
    values = np.empty((window.height, window.width))
    rows = stored_rows(window.inside, recipe.view.symmetric)
    write_share(bench, recipe.view, window, *rows, values)
    return values
