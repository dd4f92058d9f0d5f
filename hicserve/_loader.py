"""The loader for training loops."""

import contextlib
import operator
import weakref
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from hicserve._arguments import Regions, Samples, warn
from hicserve._cancel import Cancellation
from hicserve._client import Client
from hicserve._feed import Feed
from hicserve._options import OptionArguments
from hicserve._passes import Pass
from hicserve._prefetch import prefetch
from hicserve._progress import progress_bar
from hicserve._regions import Region, RegionPair
from hicserve._schedule import Schedule, find_rank
from hicserve._tensors import load_torch, to_tensor
from hicserve.errors import InvalidRequestError, StateError

_STATE_VERSION = 1


@dataclass
class Batch:
    """One step's data.

    Attributes
    ----------
    matrices
        A tensor (or ndarray) of shape (B, samples, H, W).
    regions
        The coordinates and strand really used: after jitter and flips, and on bin edges.
    indices
        Where each came from in the loader's regions.
    """

    matrices: Any
    regions: list[Region | RegionPair]
    indices: list[int]


class Loader:
    """Batches of windows, fetched ahead by threads, in an order that (seed, epoch) decides.

    Each complete pass is the next epoch. A pass that is left early starts over next time.

    Parameters
    ----------
    regions
        Regions or pairs of them, a DataFrame, or a sampler such as `RandomWindows`.
    rank, world_size
        By default, those of ``torch.distributed``. Ranks get disjoint shares and equally many
        batches, of which the last two may be smaller. Only with ``batch_size=1`` or `drop_last`
        is a remainder left out.
    jitter
        Shift each window by whole bins, up to this many base pairs either way.
    flip
        Put half of the windows on the other strand.
    prefetch
        How many batches are in flight.
    as_tensor
        False gives ndarrays, and needs no torch.
    pin_memory, device
        Copy batches to pinned memory, if there is an accelerator, and move them to `device`.
    progress
        Show a progress bar.
    **options
        As for `Client.fetch`.
    """

    def __init__(
        self,
        client: Client,
        samples: Samples,
        regions: Regions,
        batch_size: int = 8,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        *,
        drop_last: bool = False,
        jitter: int | str = 0,
        flip: bool = False,
        prefetch: int = 4,
        as_tensor: bool = True,
        pin_memory: bool = False,
        device: Any = None,
        progress: bool = False,
        **options: Unpack[OptionArguments],
    ) -> None:
        self._feed = Feed(client, samples, regions, seed, jitter, flip, options)
        self._schedule = Schedule(
            len(self._feed),
            operator.index(batch_size),
            bool(shuffle),
            self._feed.seed,
            bool(drop_last),
            *find_rank(rank, world_size),
        )
        if prefetch < 1:
            raise InvalidRequestError("prefetch must be 1 or more.")
        if not as_tensor and (pin_memory or device is not None):
            raise InvalidRequestError("pin_memory and device need as_tensor=True.")
        self._prefetch, self._as_tensor, self._progress = prefetch, as_tensor, progress
        self._device = None if device is None else load_torch().device(device)
        self._pin = pin_memory and load_torch().cuda.is_available()
        self._epoch = 0
        self._consumed = 0
        self._resuming = False
        self._epoch_was_set = False
        self._pass: weakref.ref[Pass[Batch]] | None = None

    def __len__(self) -> int:
        """The number of batches in a whole epoch, on each rank."""
        return len(self._schedule)

    @property
    def epoch(self) -> int:
        """The epoch that the next batch belongs to."""
        return self._epoch + (self._consumed == len(self) and not self._epoch_was_set)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. A position just restored within it is kept."""
        self._end_pass()
        if not (self._resuming and epoch == self._epoch):
            self._epoch, self._consumed = operator.index(epoch), 0
        self._epoch_was_set = True

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch consumed, as JSON-able data. All ranks' are equal."""
        position = {"version": _STATE_VERSION, "epoch": self._epoch, "batch": self._consumed}
        return position | self._identity()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass continue from a saved position. Nothing before it is fetched."""
        version = state.get("version") if isinstance(state, Mapping) else None
        if version != _STATE_VERSION:
            raise StateError(
                f"This is no loader state of version {_STATE_VERSION} (it has {version!r}). "
                "Pass what state_dict() gave, or upgrade hicserve."
            )
        differences = [
            f"{name} is {state.get(name)!r} in the state but {value!r} here"
            for name, value in self._identity().items()
            if state.get(name) != value
        ]
        if differences:
            raise StateError(
                f"The state is from another loader: {'; '.join(differences)}. Build the loader "
                "as it was, or start an epoch afresh with set_epoch."
            )
        epoch, batch = state.get("epoch"), state.get("batch")
        if not (isinstance(epoch, int) and isinstance(batch, int) and 0 <= batch <= len(self)):
            raise StateError(
                f"The state's position, batch {batch!r} of epoch {epoch!r}, is damaged."
            )
        self._end_pass()
        self._epoch, self._consumed, self._resuming, self._epoch_was_set = epoch, batch, True, False

    def __iter__(self) -> Iterator[Batch]:
        self._end_pass()
        if self.epoch != self._epoch or not self._resuming:
            self._epoch, self._consumed = self.epoch, 0
        self._resuming = self._epoch_was_set = False
        batches = Pass(self._run(self._epoch, self._consumed))
        self._pass = weakref.ref(batches)
        return batches

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pass": None}

    def _identity(self) -> dict[str, Any]:
        """All that decides the order of batches."""
        schedule, feed = self._schedule, self._feed
        return {
            "regions": feed.digest,
            "region_count": schedule.regions,
            "seed": schedule.seed,
            "shuffle": schedule.shuffle,
            "batch_size": schedule.batch_size,
            "drop_last": schedule.drop_last,
            "world_size": schedule.world_size,
            "jitter": feed.jitter,
            "flip": feed.flip,
        }

    def _end_pass(self) -> None:
        batches = None if self._pass is None else self._pass()
        if batches is not None:
            batches.supersede()

    def _run(self, epoch: int, first: int) -> Generator[Batch, None, None]:
        def fetch(number: int, cancellation: Cancellation) -> tuple[Batch, list[str]]:
            indices = self._schedule.indices(epoch, number)
            result, regions = self._feed.fetch(epoch, indices, cancellation)
            matrices = to_tensor(result.data) if self._as_tensor else result.data
            batch = Batch(matrices.pin_memory() if self._pin else matrices, regions, indices)
            return batch, result.manifest["warnings"]

        if self._as_tensor:
            load_torch()  # in the consumer's thread, whose thread count is the one that matters
        fetched = prefetch(fetch, range(first, len(self)), self._prefetch)
        bar = progress_bar(f"epoch {epoch}", first, len(self), self._progress)
        with contextlib.closing(fetched), bar as advance:
            for batch, warnings in fetched:
                warn(warnings)
                if self._device is not None:
                    batch.matrices = batch.matrices.to(self._device, non_blocking=self._pin)
                self._consumed += 1
                advance(1)
                yield batch
        self._epoch, self._consumed = epoch + 1, 0
