"""The example behind each (epoch, number), and fetching a batch of them."""

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from hicserve._client.arguments import Regions, Samples, as_names
from hicserve._client.client import Client
from hicserve._client.connections import Cancellation
from hicserve._client.session import session_of
from hicserve._genome.regions import Joined, Region, RegionPair, WindowQuery
from hicserve._genome.units import parse_bp
from hicserve._messages import quote
from hicserve._tables.values import Column
from hicserve._training.augmentation import Flip, allowed_shifts, flipped, movable
from hicserve._training.batch import Batch
from hicserve._training.dry_runs import Example, check_in_parts
from hicserve._training.extents import extents, geometry_of
from hicserve._training.listed import digest_of
from hicserve._training.mixture import Mixture
from hicserve._training.nonzero import NonzeroFilter
from hicserve._training.own_inputs import AnyInputs, divided, naming, own_input
from hicserve._training.personal import PersonalInput
from hicserve._training.random_numbers import Purpose, draw
from hicserve._training.reading import Versions, Window, WithMaps, WithoutMap
from hicserve._training.selection import AnyWindows, Selection
from hicserve._wire.inputs import DNA, any_random
from hicserve._wire.options import options_to_json
from hicserve.errors import InvalidRequestError, ResolutionError, ShapeError

Mix: TypeAlias = bool | Mapping[str, float]

# A window that is drawn again is that of an epoch which no run reaches.
_REDRAW = 1 << 40


class Examples:
    """What `Loader` and `ContactDataset` share.

    All depends on (seed, epoch, number) alone, and with `min_nonzero`, on the data.
    """

    def __init__(
        self,
        client: Client,
        samples: Samples | None,
        regions: Regions | Mapping[str, Regions],
        seed: int,
        jitter: int | str,
        flip: Flip,
        inputs: AnyInputs | None,
        mix: Mix,
        min_nonzero: float | None,
        options: Mapping[str, Any],
    ) -> None:
        self.client = client
        self.samples = [] if samples is None else as_names(samples)
        self.seed, self.jitter = operator.index(seed), parse_bp(jitter)
        if isinstance(flip, str) and flip != "keep_diagonal":
            raise InvalidRequestError(f"flip is True, False or 'keep_diagonal', not {quote(flip)}.")
        self.flip: Flip = flip if flip == "keep_diagonal" else bool(flip)
        if self.jitter < 0:
            raise InvalidRequestError("jitter is a distance in base pairs, 0 or more.")
        least = min_nonzero or 0
        if not (isinstance(least, int | float | np.floating) and 0 <= least <= 1):
            raise InvalidRequestError(f"min_nonzero is a share from 0 to 1, not {quote(least)}.")
        self.min_nonzero = float(least) or None
        self.options: dict[str, Any] = options_to_json(options) | {"order": "regions"}
        self.inputs, self._every_input = divided(inputs, self.samples)  # the first are served
        self._shares = dict(mix.items()) if hasattr(mix, "items") else None  # a pandas Series, too
        if self._shares is None and not isinstance(mix, bool | np.bool_ | None):
            raise InvalidRequestError(
                f"mix is True, False or a mapping from samples to weights, not {quote(mix)}."
            )
        self.mixed = self._shares is not None or bool(mix)
        if not self.samples and (self.mixed or self.min_nonzero or not self._every_input):
            raise InvalidRequestError("Without samples, give inputs, and no mix or min_nonzero.")
        self._owners = self.samples or [""]  # of the windows
        self._selection = selection = Selection(regions, self._owners, self.mixed)
        if any(windows.covers for windows in selection.given.values()):
            if options.get("edge", "pad") != "pad":
                raise InvalidRequestError("Tiles with cover=True need edge='pad'. Leave edge out.")
            self.options["edge"] = "pad"
        if self.mixed:
            if len(set(self.samples)) < len(self.samples):
                raise InvalidRequestError("With mix, name each sample once, and give it a weight.")
            self._mixture_of(selection.given)  # refuses bad weights now
        self._reader: WithMaps | WithoutMap
        self._compared: Versions = {}  # the samples, when they were last seen to agree
        self._nonzero = None
        if self.samples:
            self._reader = WithMaps(client, self.samples, selection, self.options, self.inputs)
            self._nonzero = NonzeroFilter(float(least), self._reader) if least else None
        else:
            self._reader = WithoutMap(client, selection, self.options, self.inputs)
        own = (name for name in self._every_input if name not in self.inputs)
        self._own = {name: own_input(self._every_input[name], self._reader) for name in own}
        self._personal: dict[str, PersonalInput] = {}
        for name, dna in self.inputs.items():
            if isinstance(dna, DNA) and dna.is_personal:
                with naming(name):
                    self._personal[name] = PersonalInput(
                        dna,
                        session_of(client),
                        self._reader,
                        self._owners,
                        selection.given,
                        self.mixed,
                    )
        digests = sorted(own.digests for own in self._personal.values())
        self.variants: str | None = digest_of(digests) if digests else None

    @property
    def arguments(self) -> dict[str, Any]:
        """As a loader or a dataset takes them, with no file among them."""
        same = {name: getattr(self, name) for name in ("client", "seed", "jitter", "flip")}
        own = {"samples": self.samples or None, "regions": self._selection.argument}
        own |= {"inputs": self._every_input, "mix": self._shares or self.mixed}
        own |= {"min_nonzero": self.min_nonzero}
        return same | own | {name: value for name, value in self.options.items() if name != "order"}

    def __len__(self) -> int:
        return self._length

    @property
    def most(self) -> int:
        """The length before any footprint is applied, for which the server is not needed."""
        return sum(map(len, self._selection.given.values()))

    @functools.cached_property
    def is_labelled(self) -> bool:
        """Whether its sampler gives columns, without which an example is of no use."""
        return all(windows.is_labelled for windows in self._selection.given.values())

    @functools.cached_property
    def varies(self) -> bool:
        """Whether another epoch has other examples."""
        drawn = any(windows.varies for windows in self._selection.given.values())
        return bool(self.jitter or self.flip or drawn or self._shares or self._needs_keys)

    @functools.cached_property
    def digest(self) -> str:
        """Tells these regions, and this mixture, from others."""
        digests = {windows: windows.digest() for windows in set(self._windows.values())}
        each = [digests[windows] for windows in self._windows.values()]
        if not self.mixed:
            return each[0]
        return digest_of([self.samples, each, self._mixture.ends, self._shares is not None])

    @functools.cached_property
    def members(self) -> str | None:
        """Tells a mixture's merged samples from others of the same names."""
        each = [sorted(getattr(sample, "members", ())) for sample in self.samples]
        return digest_of(each) if self.mixed else None

    @property
    def identity(self) -> dict[str, Any]:
        names = "members", "jitter", "flip", "min_nonzero", "variants"
        return {name: getattr(self, name) for name in names}

    def examples(
        self, epoch: int, numbers: Sequence[int], cancellation: Cancellation | None = None
    ) -> list[Example]:
        """A drawn window that is too empty is drawn again, and a fixed one gives up its jitter."""

        def candidate(number: int, attempt: int) -> Example | None:
            sample, place = self._place(epoch, number)
            if self._windows[sample].is_drawn(place) or (self.jitter and not attempt):
                return self._example(epoch, number, attempt, bool(self.jitter))
            return None

        if self._nonzero is None:
            return [self._example(epoch, number, 0, bool(self.jitter)) for number in numbers]
        found = self._nonzero.chosen(candidate, numbers, cancellation)
        return [found.get(number) or self._example(epoch, number, 0, False) for number in numbers]

    def region(self, epoch: int, number: int) -> Region | Joined | RegionPair:
        """The coordinates that an example really has."""
        (example,) = self.examples(epoch, [number])
        return _as_used(example.query, *self.windows([example]))

    def windows(self, examples: Sequence[Example]) -> Sequence[Window]:
        """As in a manifest. No pixel is read."""
        return self._reader.windows(examples)

    def columns(self, examples: Sequence[Example]) -> dict[str, Any]:
        """Numbers as arrays and text as lists, with NaN or "" where a sample's regions lack one."""
        if not self._blanks:
            return {}
        groups = defaultdict(list)
        for k, example in enumerate(examples):
            groups[self._selection.given[example.sample]].append(k)
        joined = {name: blank.repeat(len(examples)) for name, blank in self._blanks.items()}
        for own, ks in groups.items():
            for name, values in own.columns([examples[k].index_in_regions for k in ks]).items():
                joined[name][ks] = values if joined[name].dtype != object else [*map(str, values)]
        return {name: own.tolist() if own.dtype == object else own for name, own in joined.items()}

    def check(self, stacked: bool) -> None:
        """Refuse now what would be refused in some batch.

        Examples that are `stacked` in batches must all have one shape.
        """
        versions = self._reader.check_samples()
        by_size = stacked and "bins" not in self.options
        alike = defaultdict(list)
        for sample, windows in self._windows.items():
            alike[windows, self._reader.resolution(sample) or 1].append(sample)
        examples = []
        for (windows, step), samples in alike.items():
            farthest, kinds = windows.to_check(
                step if self.samples else 1, self._grid(step), by_size
            )
            examples += [Example(samples[0], *window) for window in kinds]
            examples += [Example(sample, *window) for window in farthest for sample in samples]
        ask = functools.partial(self._reader.windows, with_inputs=True)
        check_in_parts(ask, list(dict.fromkeys(examples)), stacked)
        for name, wanted in self._own.items():
            with naming(name):
                wanted.check(self._owners, self.mixed)
        self._compared = versions

    def fetch(
        self,
        epoch: int,
        numbers: Sequence[int],
        cancellation: Cancellation | None = None,
        narrow: bool = False,
        counts: str | None = None,
    ) -> tuple[Batch, list[str]]:
        """A batch of ndarrays, and its warnings. `counts` is as in a `BatchRequest`."""
        examples, keys = self.examples(epoch, numbers, cancellation), None
        if self._needs_keys:
            keys = [draw(1 << 63, Purpose.KEY, self.seed, epoch, number) for number in numbers]
        try:
            served = self._reader.read(examples, keys, cancellation, narrow, counts)
        except ShapeError as error:
            if self.flip != "keep_diagonal":
                raise
            raise ShapeError(
                f"{error} flip='keep_diagonal' also swaps a pair's sides. If their lengths differ, "
                "use flip=True."
            ) from None
        if not served.versions.items() <= self._compared.items():
            self._compare_samples()
        _, indices, queries = zip(*examples, strict=True)
        regions = list(map(_as_used, queries, served.windows))
        inputs = dict.fromkeys(self._every_input) | served.inputs
        for name, wanted in self._own.items():
            with naming(name):
                inputs[name] = wanted.make(examples, regions)
        for name, personal in self._personal.items():
            with naming(name):
                inputs[name] = personal.make(examples, regions, keys, narrow, cancellation)
        kept = extents(regions, served.resolutions, self._geometry) if self._geometry else None
        samples, columns = list(self._reader.names(examples)), self.columns(examples)
        facts = regions, list(indices), inputs, samples, served.metadata, kept
        return Batch(served.matrices, *facts, columns=columns), served.warnings

    def _compare_samples(self) -> None:
        """A mixed batch has only some, so it cannot show that one has become unlike the rest."""
        versions = self._reader.check_samples()
        firsts = [Example(sample, *own.at(0, 0)) for sample, own in self._windows.items()]
        check_in_parts(functools.partial(self._reader.windows, with_inputs=True), firsts, False)
        self._compared = versions

    def _place(self, epoch: int, number: int) -> tuple[str, int]:
        """A sample, and a number among its windows."""
        return (
            self._mixture.at(self.seed, epoch, number) if self.mixed else (self._owners[0], number)
        )

    def _example(self, epoch: int, number: int, attempt: int, jitter: bool) -> Example:
        sample, place = self._place(epoch, number)
        index, query = self._windows[sample].at(epoch + attempt * _REDRAW, place)
        if not (jitter or self.flip):
            return Example(sample, index, query)
        sides = [
            self._reader.genome(sample).locate(side)[1] if isinstance(side, str) else side
            for side in query
            if side is not None
        ]
        if jitter:
            moved = self._shifted(sample, list(map(movable, sides)), epoch, number)
            sides = [*moved] if self._windows[sample].allows(index, moved) else sides
        if self.flip and draw(2, Purpose.FLIP, self.seed, epoch, number):
            sides = flipped(sides, self.flip)
        return Example(sample, index, (sides[0], sides[1] if len(sides) == 2 else None))

    @functools.cached_property
    def _windows(self) -> dict[str, AnyWindows]:
        """Those of the given windows that obey their sampler's filters, and `min_nonzero`."""
        fitted = functools.cache(lambda own, footprint: own.fitted(footprint, self.jitter))
        found = {}
        for sample, own in self._selection.given.items():
            if own.depends_on_footprint("bins" in self.options):
                own = fitted(own, self._reader.footprint(sample))
            found[sample] = self._nonzero.thinned(sample, own) if self._nonzero else own
        return found

    @functools.cached_property
    def _blanks(self) -> dict[str, Column]:
        """One gap for each column, of a type that holds every sample's values."""
        tables = [own.columns([0]) for own in dict.fromkeys(self._selection.given.values())]
        blanks = {}
        for name in dict.fromkeys(name for table in tables for name in table):
            dtype = np.result_type(*{own[name].dtype if name in own else float for own in tables})
            blanks[name] = np.array([{"O": "", "f": np.nan}.get(dtype.kind, 0)], dtype)
        return blanks

    @functools.cached_property
    def _length(self) -> int:
        return sum(map(len, self._windows.values()))

    @functools.cached_property
    def _mixture(self) -> Mixture:
        return self._mixture_of(self._windows)

    def _mixture_of(self, windows: dict[str, AnyWindows]) -> Mixture:
        return Mixture({sample: len(own) for sample, own in windows.items()}, self._shares)

    @functools.cached_property
    def _geometry(self) -> list[Any]:
        return geometry_of(self.options.get("transform", ()))

    @functools.cached_property
    def _needs_keys(self) -> bool:
        return any_random(self._geometry, self.inputs.values())

    def _grid(self, step: int) -> int:
        """What a window's start is a multiple of, if the bins of coarser views are to be whole."""
        return math.lcm(step, *(wanted.alignment for wanted in self.inputs.values()))

    def _shifted(self, sample: str, sides: list[Region], epoch: int, number: int) -> list[Region]:
        """Move by whole bins, staying on the chromosome."""
        step = self._reader.resolution(sample)
        if step is None:
            raise ResolutionError("jitter needs bins of one size. Leave it out.")
        if self.jitter < step:
            raise InvalidRequestError(f"jitter is in base pairs: give one bin ({step}) or more.")
        genome, bare = self._reader.genome(sample), sides
        if not self.samples and "bins" in self.options:  # which are then counted from the base
            bare = [replace(side, end=side.start + self.options["bins"] * step) for side in sides]
        shifts = allowed_shifts(bare, self.jitter // step, step, genome, self.options)
        stride = self._grid(step) // step
        shifts = shifts[-shifts.start % stride :: stride]
        shift = step * shifts[draw(len(shifts), Purpose.JITTER, self.seed, epoch, number)]
        return [replace(side, start=side.start + shift, end=side.end + shift) for side in sides]


def _as_used(query: WindowQuery, window: Window) -> Region | Joined | RegionPair:
    """The coordinates in a manifest, under the user's own spelling of the chromosomes."""
    sides = [
        side
        if isinstance(side, Joined)
        else Region(side.chrom if isinstance(side, Region) else window[k], *window[k + 1 : k + 4])
        for k, side in zip((0, 4), query, strict=True)
        if side is not None
    ]
    return sides[0] if len(sides) == 1 else RegionPair(*sides)
