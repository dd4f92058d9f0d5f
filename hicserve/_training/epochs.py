"""Which epoch a dataset is in, though a DataLoader never says, and noticing that it repeats."""

import enum
import multiprocessing.context
import traceback
from typing import Any

from hicserve._client.tensors import SharedIntegers
from hicserve._messages import warn
from hicserve._training.lightning import (
    NEW_TRAINER,
    Fact,
    current_run,
    facts_for_workers,
    publish_before_forks,
    starts_over,
)

_NEVER = -1


class _Slot(enum.IntEnum):
    CHOSEN = 0  # by set_epoch
    WAS_CHOSEN = 1
    OFFSET = 2  # of a Lightning trainer's epochs
    TRAINED = 3  # the epoch last used for a Lightning trainer's training data
    SERVED = 4  # items, since set_epoch
    RESTARTS = 5  # of the same epoch, by Accelerate
    WARNED = 6
    HELD = 7  # chosen on the dataset itself, so Accelerate's own count is ignored
    LAST_TRAINER = 8


class _Caller(enum.Enum):
    USER = enum.auto()
    PREPARED_LOADER = enum.auto()  # Accelerate passes the user's call on
    ACCELERATE = enum.auto()  # of its own accord, as a pass begins


class Epochs:
    """A dataset's epoch, shared with its DataLoader's workers, which may be persistent."""

    def __init__(self, chosen: int = 0) -> None:
        told = chosen != 0
        self._slots = SharedIntegers([chosen, told, chosen, _NEVER, 0, 0, False, told, 0])
        self._trainers_facts: SharedIntegers | None = None  # only in a spawned training worker
        publish_before_forks()

    def choose(self, epoch: int) -> None:
        slots, run, caller = self._slots, current_run(), _caller()
        if caller is not _Caller.ACCELERATE:
            slots[_Slot.HELD] = caller is _Caller.USER
        elif slots[_Slot.HELD]:
            epoch = slots[_Slot.CHOSEN]
        if caller is _Caller.ACCELERATE and epoch == slots[_Slot.CHOSEN]:
            slots[_Slot.RESTARTS] += slots[_Slot.SERVED] > 0
        else:
            slots[_Slot.RESTARTS] = 0
        slots[_Slot.CHOSEN], slots[_Slot.WAS_CHOSEN], slots[_Slot.SERVED] = epoch, True, 0
        slots[_Slot.LAST_TRAINER] = 0
        if run is None:
            slots[_Slot.OFFSET] = epoch
        elif run.training and slots[_Slot.OFFSET] != epoch - run.epoch:
            slots[_Slot.OFFSET] = epoch - run.epoch
            run.restart_workers()

    def current(self) -> int:
        """The trainer's epoch for Lightning's training data, and otherwise the chosen one."""
        slots, facts = self._slots, self._trainers_facts or facts_for_workers()
        if facts is not None:
            epoch = slots[_Slot.TRAINED] = slots[_Slot.OFFSET] + facts[Fact.EPOCH]
            return epoch
        run = current_run()
        if run and run.training and slots[_Slot.TRAINED] != _NEVER:
            return slots[_Slot.TRAINED]  # a training step asks about its own batch
        return slots[_Slot.CHOSEN]

    def count(self, items: int, length: int) -> None:
        """Warn once of a new trainer, or of a third pass: the first may be a peek."""
        slots = self._slots
        if slots[_Slot.WARNED]:
            return
        if facts := self._trainers_facts or facts_for_workers():
            repeats = starts_over(facts, slots[_Slot.LAST_TRAINER])
            slots[_Slot.LAST_TRAINER] = facts[Fact.IDENTITY]
            if repeats:
                slots[_Slot.WARNED] = True
                warn([NEW_TRAINER])
            return
        if current_run():
            return
        slots[_Slot.SERVED] += items  # racing workers can only count too few
        restarted = slots[_Slot.RESTARTS] >= 2
        never_told = not slots[_Slot.WAS_CHOSEN] and slots[_Slot.SERVED] > 2 * length
        if restarted and not slots[_Slot.HELD]:
            message = (
                "Accelerate starts the same epoch over after a pass that was left early, so the "
                "windows repeat. Call set_epoch(epoch) on the prepared DataLoader before each pass."
            )
        elif never_told or (restarted and slots[_Slot.CHOSEN] != 0):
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
        return vars(self) | {"_trainers_facts": facts_for_workers() if spawning else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        publish_before_forks()


def _caller() -> _Caller:
    """Who calls set_epoch, through any subclass or wrapper of the dataset."""
    functions = [
        frame.f_code.co_name
        for frame, _ in traceback.walk_stack(None)
        if frame.f_globals.get("__name__") == "accelerate.data_loader"
    ]
    if "set_epoch" not in functions:
        return _Caller.USER
    return _Caller.ACCELERATE if "__iter__" in functions else _Caller.PREPARED_LOADER
