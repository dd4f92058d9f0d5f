"""The window behind each (epoch, index), and fetching a batch of them."""

import functools
import hashlib
import json
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from hicserve._client.arguments import Regions, Samples, as_names, as_window_queries
from hicserve._client.batches import fetch_grid
from hicserve._client.cancellation import Cancellation
from hicserve._client.client import Client
from hicserve._client.session import Result
from hicserve._genome.chromosomes import Chromosomes
from hicserve._genome.regions import (
    Region,
    RegionPair,
    WindowQuery,
    as_window_query,
    window_to_json,
)
from hicserve._genome.units import parse_bp
from hicserve._training.random_numbers import Purpose, draw
from hicserve._training.samplers import RandomWindows, Sampler
from hicserve._wire.options import options_to_json
from hicserve.errors import InvalidRequestError, ResolutionError


class Examples:
    """What `Loader` and `ContactDataset` share. A window depends on (seed, epoch, index) alone."""

    def __init__(
        self,
        client: Client,
        samples: Samples,
        regions: Regions,
        seed: int,
        jitter: int | str,
        flip: bool,
        options: Mapping[str, Any],
    ) -> None:
        self.client = client
        self.samples = as_names(samples)
        self.seed, self.jitter, self.flip = operator.index(seed), parse_bp(jitter), bool(flip)
        if self.jitter < 0:
            raise InvalidRequestError("jitter is a distance in base pairs, 0 or more.")
        self.options: dict[str, Any] = options_to_json(options) | {"order": "regions"}
        self._regions = regions if isinstance(regions, Sampler) else as_window_queries(regions)
        self._genome: tuple[Chromosomes, int] | None = None

    def __len__(self) -> int:
        return len(self._regions)

    @property
    def varies(self) -> bool:
        """Whether another epoch has other windows."""
        return bool(self.jitter or self.flip or isinstance(self._regions, RandomWindows))

    @functools.cached_property
    def digest(self) -> str:
        """Tells these regions from others."""
        if isinstance(self._regions, Sampler):
            return self._regions._digest[:16]
        listed = json.dumps([window_to_json(query) for query in self._regions])
        return hashlib.sha256(listed.encode()).hexdigest()[:16]

    def window(self, epoch: int, index: int) -> WindowQuery:
        regions = self._regions
        query = (
            as_window_query(regions._at(epoch, index))
            if isinstance(regions, Sampler)
            else regions[index]
        )
        if not (self.jitter or self.flip):
            return query
        sides = [
            side if isinstance(side, Region) else self._look_up()[0].locate(side)[1]
            for side in query
            if side is not None
        ]
        if self.jitter:
            sides = self._shifted(sides, epoch, index)
        if self.flip and draw(2, Purpose.FLIP, self.seed, epoch, index):
            sides = [replace(side, strand="-" if side.strand == "+" else "+") for side in sides]
        return sides[0], sides[1] if len(sides) == 2 else None

    def fetch(
        self, epoch: int, indices: Sequence[int], cancellation: Cancellation | None = None
    ) -> tuple[Result, list[Region | RegionPair]]:
        """The windows as (indices, samples, H, W), and the regions that were really used."""
        queries = [self.window(epoch, index) for index in indices]
        result = fetch_grid(self.client._session, self.samples, queries, self.options, cancellation)
        return result, list(map(as_used, queries, result.manifest["windows"]))

    def _shifted(self, sides: list[Region], epoch: int, index: int) -> list[Region]:
        """Move by whole bins, staying on the chromosome and where the sampler allows."""
        chromosomes, step = self._look_up()
        if self.jitter < step:
            raise InvalidRequestError(f"jitter is in base pairs: give one bin ({step}) or more.")
        least, most = -(self.jitter // step), self.jitter // step
        for side in sides if self.options.get("edge") != "pad" else ():
            length = chromosomes.lengths[chromosomes.index(side.chrom)]
            spare_bins = -(-length // step) - side.start // step - self.options.get("bins", 0)
            least = max(least, -(side.start // step))
            most = min(most, (length - side.end) // step, spare_bins)
        if least > 0 or most < 0:  # it is out of range already, which the server will say
            return sides
        shift = step * (least + draw(most - least + 1, Purpose.JITTER, self.seed, epoch, index))
        moved = [replace(side, start=side.start + shift, end=side.end + shift) for side in sides]
        if isinstance(self._regions, Sampler) and not all(
            map(self._regions._allowed.allows, moved)
        ):
            return sides
        return moved

    def _look_up(self) -> tuple[Chromosomes, int]:
        if self._genome is None:
            info = self.client.info(self.samples[0])
            known = (
                [self.options["resolution"]] if "resolution" in self.options else info.resolutions
            )
            if self.jitter and len(known) != 1:
                raise ResolutionError(f"jitter needs one resolution. Choose from: {known}.")
            self._genome = Chromosomes(info.chromsizes), max(known, default=1)
        return self._genome


def as_used(query: WindowQuery, window: Sequence[Any]) -> Region | RegionPair:
    """The coordinates in a manifest, under the user's own spelling of the chromosomes."""
    sides = [
        Region(getattr(side, "chrom", window[k]), *window[k + 1 : k + 4])
        for k, side in zip((0, 4), query, strict=True)
        if side is not None
    ]
    return sides[0] if len(sides) == 1 else RegionPair(*sides)
