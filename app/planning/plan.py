"""The plan of a reply: its named arrays, each as columns with a row for each item."""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from pydantic import BaseModel

from hicserve._arrays import Ints
from hicserve._genome.stretches import AnyStretch
from hicserve._memory.lru import Lru
from hicserve._steps import Step
from hicserve._warnings import about
from hicserve.app.catalog.input_files import InputFile
from hicserve.app.catalog.samples import Source
from hicserve.app.dispatch.routing import Router
from hicserve.app.dispatch.tasks import gather
from hicserve.app.planning.flaws import (
    flaws_in,
    refuse_flaws,
    refuse_unlike_scales,
    refuse_unsuited_steps,
)
from hicserve.workers.protocol.input_jobs import FillInput, Read
from hicserve.workers.protocol.jobs import Job, SegmentRef
from hicserve.workers.protocol.views import View, rounding_key
from hicserve.workers.protocol.windows import Windows

PlacedJobs: TypeAlias = Iterable[tuple[int | None, Job[None]]]

MATRICES = "matrices"
_ALIGNMENT = 64
# What an input's job may read and write, in bases and bytes: some milliseconds of work.
_JOB = 16 << 20
_PER_READ = 1 << 16


@dataclass(frozen=True)
class Output(ABC):
    """One array of a reply: items of one shape, along the `leading` axes."""

    name: str
    leading: tuple[int, ...]
    item_shape: tuple[int, ...]
    dtype: str

    @property
    def shape(self) -> tuple[int, ...]:
        return self.leading + self.item_shape

    @property
    def count(self) -> int:
        return math.prod(self.leading)

    @property
    def item_nbytes(self) -> int:
        return math.prod(self.item_shape) * np.dtype(self.dtype).itemsize

    @property
    def nbytes(self) -> int:
        return self.count * self.item_nbytes

    @abstractmethod
    def jobs(self, router: Router, segment: SegmentRef, offset: int) -> PlacedJobs:
        """The jobs that write this array into a segment, from byte `offset`."""

    @abstractmethod
    def items(self, start: int, end: int) -> Self:
        """The output that holds only these items."""

    def parts(self, usual: int, largest: int) -> Iterator[Self]:
        """Outputs of about `usual` bytes that make up this one in order. The first is largest."""
        step = max(1, usual // self.item_nbytes)
        if step >= self.count:
            return iter([self])
        return (self.items(k, min(k + step, self.count)) for k in range(0, self.count, step))

    def warnings(self, notes: Lru[str, str]) -> list[str]:
        """What the user should know of the files behind this array."""
        return []


@dataclass(frozen=True)
class MatrixOutput(Output):
    """Item k is ``windows[k]`` of ``sources[source_of[k]]``."""

    sources: tuple[Source, ...]
    source_of: Ints
    windows: Windows
    steps: list[Step]
    # For each source, its view with the steps and their inputs. `add_step_inputs` sets them.
    stepped: tuple[View, ...] = ()

    @property
    def views(self) -> tuple[View, ...]:
        return self.stepped if self.steps else tuple(source.view for source in self.sources)

    @functools.cached_property
    def blocks(self) -> tuple[Windows, Ints]:
        """Where in the genome the windows lie: plain ones, and the source of each."""
        blocks, owners = self.windows.blocks()
        return blocks, self.source_of[owners]

    def jobs(self, router: Router, segment: SegmentRef, offset: int) -> PlacedJobs:
        offsets = range(offset, offset + self.nbytes, self.item_nbytes)
        return router.fill_jobs(
            self.views, self.source_of, self.windows, offsets, segment, self.dtype
        )

    def items(self, start: int, end: int) -> Self:
        used, source_of = np.unique(self.source_of[start:end], return_inverse=True)
        return replace(
            self,
            leading=(end - start,),
            sources=tuple(self.sources[k] for k in used),
            source_of=source_of,
            windows=self.windows[start:end],
            stepped=tuple(self.stepped[k] for k in used) if self.stepped else (),
        )

    def parts(self, usual: int, largest: int) -> Iterator[Self]:
        """A plain window of over `largest` bytes comes in strips."""
        if self.item_nbytes <= largest or self.steps:
            yield from super().parts(usual, largest)
            return
        height, width = self.item_shape
        rows = max(1, largest // (self.item_nbytes // height))
        for number, window in enumerate(self.windows):
            item = self.items(number, number + 1)
            for first in range(0, height, rows):
                strip = window.strip(first, min(rows, height - first))
                windows = Windows.of([strip])
                yield replace(item, item_shape=(strip.height, width), windows=windows)

    def check(self) -> None:
        """Raise if the values would be wrong."""
        refuse_unlike_scales(self.sources)
        for source in self.sources if self.steps else ():
            refuse_unsuited_steps(source, self.steps)
        for source, windows in self.at_flaws():
            refuse_flaws(source, windows, self.steps)

    def warnings(self, notes: Lru[str, str]) -> list[str]:
        found = [(source, text) for source, at in self.at_flaws() for text in flaws_in(source, at)]
        for source in self.sources if notes.spent else ():
            keys = [source.key]
            if source.view.weight is None:
                keys.append(rounding_key(source.key, self.dtype, self.steps))
            found += [(source, text) for key in keys if (text := notes.get(key))]
        return [about(source.view.sample, text) for source, text in found]

    def weight_checks(self) -> Iterator[Awaitable[None]]:
        """A remote weight column's flaws are sought in each chromosome when it is first read."""
        for number, source in enumerate(self.sources):
            if source.unchecked:
                blocks, source_of = self.blocks
                own = blocks.chroms[source_of == number].ravel().tolist()
                new = enumerate(sorted(source.unchecked.intersection(own)))
                for _, neighbours in itertools.groupby(new, lambda pair: pair[1] - pair[0]):
                    run = [chrom for _, chrom in neighbours]
                    yield source.check_weights(range(run[0], run[-1] + 1))

    def at_flaws(self) -> Iterator[tuple[Source, Windows]]:
        """Each source whose windows may touch a flaw, with those windows."""
        chroms: set[int] = set()
        for number, source in enumerate(self.sources):
            if source.flawed:
                blocks, source_of = self.blocks
                chroms = chroms or set(blocks.chroms.ravel().tolist())
                if not chroms.isdisjoint(source.flawed):
                    yield source, blocks[source_of == number]


@dataclass(frozen=True)
class ReadsOutput(Output):
    """Item k is what the filling function of `wanted` makes of ``reads[k]``."""

    reads: list[list[Read]]
    wanted: BaseModel
    files: list[InputFile]  # of one kind

    def items(self, start: int, end: int) -> Self:
        return replace(self, leading=(end - start,), reads=self.reads[start:end])

    def jobs(self, router: Router, segment: SegmentRef, offset: int) -> PlacedJobs:
        items = [(reads, offset + k * self.item_nbytes) for k, reads in enumerate(self.reads)]
        cost = self.item_nbytes + sum(read.stretch.length + _PER_READ for read in self.reads[0])
        step = max(1, min(_JOB // cost, -(-len(items) // max(router.idle, 1))))
        indexes = {file.version.identity: file.description.index for file in self.files}
        form = self.item_shape, self.dtype, self.files[0].kind, self.wanted
        for some in (items[k : k + step] for k in range(0, len(items), step)):
            used = {read.file.identity for reads, _ in some for read in reads}
            yield None, FillInput(segment.number, some, *form, {key: indexes[key] for key in used})


@dataclass(frozen=True)
class Plan:
    """The array that was asked for, and any further ones."""

    main: Output
    readings: dict[str, dict[str, Any]]
    stretches: list[tuple[AnyStretch, AnyStretch]]  # each window's rows and columns
    warnings: list[str]
    further: tuple[Output, ...] = ()
    origins: tuple[tuple[str, ...], ...] = ()  # of genomes and tracks

    @property
    def matrices(self) -> MatrixOutput:
        assert isinstance(self.main, MatrixOutput)
        return self.main

    @property
    def outputs(self) -> tuple[Output, ...]:
        return self.main, *self.further

    @property
    def offsets(self) -> list[int]:
        """Where each output starts in a segment."""
        sizes = (-(-output.nbytes // _ALIGNMENT) * _ALIGNMENT for output in self.outputs[:-1])
        return [0, *itertools.accumulate(sizes)]

    @property
    def nbytes(self) -> int:
        return self.offsets[-1] + self.outputs[-1].nbytes

    async def check_remote_weights(self) -> None:
        """After this, the warnings are as if all weight columns had been read whole."""
        maps = (output for output in self.outputs if isinstance(output, MatrixOutput))
        await gather([check for output in maps for check in output.weight_checks()])

    def manifest(self, notes: Lru[str, str]) -> dict[str, Any]:
        """The fields of a `Manifest`. `notes` are what workers have noticed so far."""
        noticed = (text for output in self.outputs for text in output.warnings(notes))
        sources = self.main.sources if isinstance(self.main, MatrixOutput) else ()
        manifest = {
            "shape": self.main.shape,
            "dtype": self.main.dtype,
            "samples": self.readings,
            "origins": [*[source.origin for source in sources], *self.origins],
            "windows": [rows.listed + columns.listed for rows, columns in self.stretches],
            "warnings": list(dict.fromkeys((*self.warnings, *noticed))),
        }
        rows = zip(self.readings, sources, strict=True)
        if metadata := {
            name: row for name, source in rows if (row := source.sample.entry.metadata)
        }:
            manifest["metadata"] = metadata
        if self.further:
            manifest["inputs"] = {
                output.name: {"shape": output.shape, "dtype": output.dtype, "offset": offset}
                for output, offset in zip(self.further, self.offsets[1:], strict=True)
            }
        return manifest
