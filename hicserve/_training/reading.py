"""What the server gives for some examples: their maps and inputs, or their inputs alone."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hicserve._arrays import Floats
from hicserve._client.batches import batch_call, fetch_grid
from hicserve._client.client import Client
from hicserve._client.connections import Cancellation
from hicserve._client.contents import chromosomes_of
from hicserve._client.session import session_of
from hicserve._genome.bare import ENDLESS, to_the_base
from hicserve._genome.chromosomes import Chromosomes
from hicserve._genome.regions import Joined, Region, first_pieces
from hicserve._genome.stretches import Stretch
from hicserve._messages import quote
from hicserve._training.dry_runs import Example, renumbered
from hicserve._training.footprint import Footprint, footprint_of
from hicserve._training.selection import Selection
from hicserve._wire.inputs import Input, Inputs
from hicserve.errors import (
    IncompatibleSamplesError,
    RegionError,
    ResolutionError,
    WeightError,
)

Window: TypeAlias = Sequence[Any]  # as in a manifest: the rows' four fields, then the columns'
Versions: TypeAlias = dict[str, Any]  # by sample, what it stands for and how it is read


class Served(NamedTuple):
    windows: Sequence[Window]
    matrices: Any
    inputs: dict[str, Any]
    metadata: list[dict[str, str]]
    resolutions: list[int | None]  # of each window
    warnings: list[str]
    versions: Versions


class WithMaps:
    """The samples' bins decide each window."""

    def __init__(
        self,
        client: Client,
        samples: list[str],
        selection: Selection,
        options: dict[str, Any],
        inputs: Mapping[str, Input],
    ) -> None:
        self._client, self._samples, self._selection = client, samples, selection
        self._asked, self._inputs, self._mixed = options, inputs, selection.mixed

    def resolution(self, sample: str) -> int | None:
        """None stands for bins of variable size."""
        size: int | None = self._options.get("resolution")
        return size or self._manifest["samples"][sample]["resolution"]

    def footprint(self, sample: str) -> Footprint | None:
        step = self.resolution(sample)
        return footprint_of(step, self._asked, self._inputs.values()) if step else None

    def genome(self, sample: str) -> Chromosomes:
        return self._genomes[sample]

    def check_samples(self) -> Versions:
        """Compare them as they are now. The server compares a grid's genomes, but not items'."""
        vars(self).pop("_genomes", None)
        for first, *others in self._selection.sharing():
            seen = {self.genome(first): first}
            for sample in (sample for sample in others if self.genome(sample) not in seen):
                for genome, other in seen.items():
                    if fault := genome.disagreement(self.genome(sample)):
                        raise IncompatibleSamplesError(
                            f"Samples {quote(other)} and {quote(sample)} share their regions, but "
                            f"are on different assemblies: {fault}. Give each its own regions."
                        )
                seen[self.genome(sample)] = sample
        self._manifest = manifest = self._readings(self._options)
        return _versions(manifest) if self._mixed else {}

    def windows(self, examples: Sequence[Example], with_inputs: bool = False) -> Sequence[Window]:
        """Raises what `read` would. No pixel is read."""
        inputs = self._sent(examples, self._inputs, True) if with_inputs else {}
        windows: Sequence[Window] = self._dry_run(examples, self._options | inputs)["windows"]
        return windows

    def read(
        self,
        examples: Sequence[Example],
        keys: list[int] | None,
        cancellation: Cancellation | None,
        narrow: bool,
        counts: str | None,
    ) -> Served:
        options = self._options | self._sent(examples, _fetched(self._inputs), narrow)
        options |= {} if counts is None else {"counts": counts}
        manifest, matrices, inputs = self._fetch(examples, options, cancellation, keys)
        inputs = dict(inputs)
        if self._mixed:
            matrices = matrices[:, None]
            for name, wanted in _fetched(self._inputs).items():
                inputs[name] = inputs[name][:, None] if wanted.has_sample_axis else inputs[name]
        metadata = [manifest.get("metadata", {}).get(name, {}) for name in self.names(examples)]
        sizes = [manifest["samples"][example.sample]["resolution"] for example in examples]
        facts = metadata, sizes, manifest["warnings"], _versions(manifest) if self._mixed else {}
        return Served(manifest["windows"], matrices, inputs, *facts)

    def nonzero(self, examples: Sequence[Example], cancellation: Cancellation | None) -> Floats:
        """The share of each window's pixels that are neither 0 nor NaN, in its emptiest sample."""
        options = self._options | {"transform": None, "dtype": "float32"}
        with renumbered(examples):
            matrices = self._fetch(examples, options, cancellation, None).data
        pixels = matrices.shape[-2] * matrices.shape[-1]
        each = matrices.reshape(len(examples), -1, pixels)
        return np.array([min(np.count_nonzero(abs(m) > 0) for m in own) / pixels for own in each])

    def stretch(self, sample: str, piece: Region) -> Stretch:
        """What inputs cover. A chromosome's last, short bin counts as a whole one."""
        genome, step = self.genome(sample), self.resolution(sample) or 1
        is_last = piece.end == genome.lengths[genome.index(piece.chrom)]
        end = piece.end + -piece.length % step * is_last
        return Stretch(piece.chrom, piece.start, end, piece.strand)

    def names(self, examples: Sequence[Example]) -> list[str]:
        return [example.sample for example in examples] if self._mixed else self._samples

    def _sent(self, examples: Sequence[Example], inputs: Inputs, narrow: bool) -> dict[str, Any]:
        names = self.names(examples)
        sent = {name: own.impersonal().to_json(names, narrow) for name, own in inputs.items()}
        return {"inputs": sent} if sent else {}

    def _fetch(
        self, examples: Sequence[Example], options: Any, cancellation: Any, keys: list[int] | None
    ) -> Any:
        session, queries = session_of(self._client), [example.query for example in examples]
        names = self.names(examples)
        return fetch_grid(
            session, names, queries, options, cancellation, keys=keys, as_items=self._mixed
        )

    def _dry_run(self, examples: Sequence[Example], options: dict[str, Any]) -> Any:
        queries, options = [example.query for example in examples], options | {"dry_run": True}
        keys = [0] * len(queries)
        call = batch_call(self.names(examples), queries, options, None, keys, self._mixed)
        with renumbered(examples):
            return session_of(self._client).json(call)

    @functools.cached_property
    def _genomes(self) -> dict[str, Chromosomes]:
        return chromosomes_of(session_of(self._client), "sample", list(self._selection.given))

    @functools.cached_property
    def _options(self) -> dict[str, Any]:
        """The options, with the sampler's resolution where the samples leave a choice."""
        options = self._asked | ({"unrelated": True} if self._selection.by_sample else {})
        if "resolution" in options or (size := self._selection.resolution) is None:
            return options
        if not self._mixed and not options.get("derive"):
            with contextlib.suppress(ResolutionError):
                self._readings(options)
                return options
        return options | {"resolution": size}

    def _readings(self, options: dict[str, Any]) -> Any:
        """A manifest of all samples. They go together, so that the server compares them."""
        firsts = [Example(sample, *own.at(0, 0)) for sample, own in self._selection.given.items()]
        firsts = [each._replace(query=first_pieces(each.query)) for each in firsts]
        try:
            return self._dry_run(firsts, options | {"bins": 1, "transform": None})
        except WeightError:
            self._dry_run(firsts, options)  # fails too, with advice that suits the transform
            raise

    @functools.cached_property
    def _manifest(self) -> Any:
        return self._readings(self._options)


class WithoutMap:
    """A region is taken to the base, or with `bins`, from its start for so many of them.

    The resolution decides only that, how far jitter steps, and the default bins of labels.
    """

    def __init__(
        self,
        client: Client,
        selection: Selection,
        options: dict[str, Any],
        inputs: Mapping[str, Input],
    ) -> None:
        self._client, self._selection, self._inputs = client, selection, inputs
        self._step: int = options.get("resolution") or selection.resolution or 1
        self._length: int | None = options.get("bins", 0) * self._step or None
        self._edge = options.get("edge", "error")
        for name, wanted in inputs.items():
            wanted.check_without_map(name)

    def resolution(self, sample: str) -> int:
        return self._step

    def footprint(self, sample: str) -> Footprint:
        return footprint_of(1, {"bins": self._length, "edge": self._edge}, self._inputs.values())

    def genome(self, sample: str) -> Chromosomes:
        return self._genome

    def check_samples(self) -> Versions:
        return {}

    def windows(self, examples: Sequence[Example], with_inputs: bool = False) -> Sequence[Window]:
        queries, windows = self._located(examples)
        if with_inputs and self._inputs:
            options = self._options(self._inputs, True) | {"dry_run": True}
            with renumbered(examples):
                call = batch_call([], queries, options, None, [0] * len(queries))
                session_of(self._client).json(call)
        return windows

    def read(
        self,
        examples: Sequence[Example],
        keys: list[int] | None,
        cancellation: Cancellation | None,
        narrow: bool,
        counts: str | None,
    ) -> Served:
        (queries, windows), inputs = self._located(examples), {}
        if fetched := _fetched(self._inputs):
            session, options = session_of(self._client), self._options(fetched, narrow)
            _, first, others = fetch_grid(session, [], queries, options, cancellation, keys=keys)
            inputs = {next(iter(fetched)): first, **others}
        return Served(windows, None, inputs, [], [self._step] * len(examples), [], {})

    def stretch(self, sample: str, piece: Region) -> Stretch:
        return Stretch(piece.chrom, piece.start, piece.end, piece.strand)

    def names(self, examples: Sequence[Example]) -> list[str]:
        return []

    def _options(self, inputs: Inputs, narrow: bool) -> dict[str, Any]:
        sent = {name: own.impersonal().to_json(None, narrow) for name, own in inputs.items()}
        return {"inputs": sent, "edge": self._edge, "order": "regions"}

    def _located(self, examples: Sequence[Example]) -> tuple[list[Any], list[Window]]:
        queries: list[Any] = []
        windows: list[Window] = []
        for _, index, (rows, columns) in examples:
            try:
                sides = [
                    to_the_base(self._genome, side, self._length, self._edge == "pad")
                    for side in (rows, columns or rows)
                ]
            except RegionError as error:
                raise type(error)(f"regions[{index}]: {error}") from None
            queries.append((sides[0], columns and sides[1]))
            windows.append([x for s in sides for x in _listed(s)])
        return queries, windows

    @functools.cached_property
    def _genome(self) -> Chromosomes:
        """That of the first input's file, or else the sampler's, or else the regions' names."""
        (given,) = self._selection.given.values()
        for wanted in self._inputs.values():
            names = wanted.files("")[:1]
            (own,) = chromosomes_of(session_of(self._client), wanted.file_kind, names).values()
            return wanted.renamed(own, given.chromosome_names())
        return given.chromosomes or Chromosomes(dict.fromkeys(given.chromosome_names(), ENDLESS))


def _versions(manifest: Any) -> Versions:
    groups = {name: group for name, group, *_ in manifest["origins"]}
    return {name: (reading, groups.get(name)) for name, reading in manifest["samples"].items()}


def _fetched(inputs: Inputs) -> Inputs:
    return {name: wanted for name, wanted in inputs.items() if not wanted.is_personal}


def _listed(side: Region | Joined) -> Window:
    """As in a manifest."""
    if isinstance(side, Joined):
        return str(side), 0, side.length, "+"
    return side.chrom, side.start, side.end, side.strand
