"""A dataset for torch's own DataLoader."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from hicserve._arguments import Regions, Samples, warn
from hicserve._batches import batch_call
from hicserve._client import Client
from hicserve._feed import Feed, as_used
from hicserve._options import OptionArguments
from hicserve._regions import Region, RegionPair
from hicserve._tensors import load_torch, to_tensor

if TYPE_CHECKING:
    import torch


class ContactDataset:
    """A map-style dataset whose items are tensors of shape (samples, H, W).

    It makes one request for each batch, and works under every start method. `Loader` is faster,
    since it needs no process in between.

    Parameters
    ----------
    regions, seed, jitter, flip, **options
        As for `Loader`. Call `set_epoch` to vary random windows, jitter and flips.
    """

    def __init__(
        self,
        client: Client,
        samples: Samples,
        regions: Regions,
        *,
        seed: int = 0,
        jitter: int | str = 0,
        flip: bool = False,
        **options: Unpack[OptionArguments],
    ) -> None:
        self._feed = Feed(client, samples, regions, seed, jitter, flip, options)
        # In shared memory, so that set_epoch reaches persistent workers.
        self._epoch = load_torch().tensor(0, device="cpu").share_memory_()

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch, here and in the DataLoader's workers. Call it before iterating."""
        self._epoch.share_memory_().fill_(epoch)

    def region(self, index: int) -> Region | RegionPair:
        """The coordinates and strand that item `index` has in this epoch."""
        feed = self._feed
        target = feed.target(int(self._epoch), range(len(self))[index])
        call = batch_call(feed.samples[:1], [target], feed.options | {"dry_run": True})
        return as_used(target, feed.client._session.json(call)["windows"][0])

    def __len__(self) -> int:
        return len(self._feed)

    def __getitem__(self, index: int) -> "torch.Tensor":
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list["torch.Tensor"]:
        positions = range(len(self))
        result, _ = self._feed.fetch(int(self._epoch), [positions[index] for index in indices])
        warn(result.manifest["warnings"])
        # Each has a storage of its own, so that sending one does not copy the whole batch.
        return [to_tensor(item) for item in result.data]
