"""Which epoch a dataset is in, though a DataLoader never says, and noticing that it repeats."""

import enum
import multiprocessing.context
from typing import Any

from hicserve._client.tensors import SharedIntegers
from hicserve._messages import warn
from hicserve._training.lightning import current_run, epoch_for_workers, publish_before_forks

_NEVER = -1


class _Slot(enum.IntEnum):
    CHOSEN = 0  # by set_epoch
    WAS_CHOSEN = 1
    CHOSEN_DURING = 2  # the Lightning epoch in which that was
    TRAINED = 3  # the epoch last used for a Lightning trainer's training data
    SERVED = 4  # items, since set_epoch
    RESTARTS = 5  # of the same epoch, by Accelerate
    WARNED = 6


class Epochs:
    """A dataset's epoch, shared with its DataLoader's workers, which may be persistent."""

    def __init__(self, chosen: int = 0) -> None:
        self._slots = SharedIntegers([chosen, chosen != 0, _NEVER, _NEVER, 0, 0, False])
        self._trainers_epoch: SharedIntegers | None = None  # only in a spawned training worker
        publish_before_forks()

    def choose(self, epoch: int, by_accelerate: bool) -> None:
        slots, run = self._slots, current_run()
        if by_accelerate and epoch == slots[_Slot.CHOSEN]:
            slots[_Slot.RESTARTS] += slots[_Slot.SERVED] > 0
        else:
            slots[_Slot.RESTARTS] = 0
        slots[_Slot.CHOSEN], slots[_Slot.WAS_CHOSEN], slots[_Slot.SERVED] = epoch, True, 0
        slots[_Slot.CHOSEN_DURING] = run.epoch if run else _NEVER

    def current(self) -> int:
        """The trainer's epoch for Lightning's training data, and otherwise the chosen one."""
        slots, published = self._slots, self._trainers_epoch or epoch_for_workers()
        if published is not None:
            overruled = slots[_Slot.CHOSEN_DURING] == published[0]
            epoch = slots[_Slot.TRAINED] = slots[_Slot.CHOSEN] if overruled else published[0]
            return epoch
        run = current_run()
        if run and run.training and slots[_Slot.TRAINED] != _NEVER:
            return slots[_Slot.TRAINED]  # a training step asks about its own batch
        return slots[_Slot.CHOSEN]

    def count(self, items: int, length: int) -> None:
        """Warn once of a third pass. The first may be a peek, with workers running ahead."""
        slots = self._slots
        if slots[_Slot.WARNED] or self._trainers_epoch or current_run():
            return
        slots[_Slot.SERVED] += items  # racing workers can only count too few
        if slots[_Slot.RESTARTS] >= 2:
            message = (
                "Accelerate starts the same epoch over after a pass that was left early, so the "
                "windows repeat. Call set_epoch(epoch) on the prepared DataLoader before each pass."
            )
        elif not slots[_Slot.WAS_CHOSEN] and slots[_Slot.SERVED] > 2 * length:
            message = (
                "This ContactDataset gives the same windows in every pass. Call "
                "dataset.set_epoch(epoch) before each pass, or set_epoch(0) once if this is meant."
            )
        else:
            return
        slots[_Slot.WARNED] = True
        warn([message])

    def __getstate__(self) -> dict[str, Any]:
        spawning = multiprocessing.context.get_spawning_popen() is not None
        return vars(self) | {"_trainers_epoch": epoch_for_workers() if spawning else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        publish_before_forks()
