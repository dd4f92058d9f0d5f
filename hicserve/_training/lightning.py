"""What a running Lightning trainer is doing.

Lightning tells a dataset nothing. It tells a sampler the epoch only after a DataLoader's workers
have begun to fetch, and does not say whether it is for training. So the trainer is looked up on
the call stack, which a forked worker inherits. Lightning is never imported here.
"""

import functools
import os
import sys
import weakref
from dataclasses import dataclass
from types import FrameType
from typing import Any

from hicserve._client.tensors import SharedIntegers

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")

# For each trainer, the process that runs it, and its epoch.
_published: weakref.WeakKeyDictionary[Any, tuple[int, SharedIntegers]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Run:
    """The trainer that the caller runs under.

    Attributes
    ----------
    fetching
        The call comes from the trainer's own iteration over its data, not from a hook or step.
    """

    package: str
    trainer: Any
    fetching: bool

    @property
    def training(self) -> bool:
        """Whether data should vary. Evaluation and ``overfit_batches`` want the same each time."""
        return bool(self.trainer.training and not self.trainer.overfit_batches)

    @property
    def epoch(self) -> int:
        """The epoch that training data is for."""
        epochs = self.trainer.fit_loop.epoch_progress.current
        batches = self.trainer.fit_loop.epoch_loop.batch_progress
        # Resumed at an epoch's last batch, Lightning iterates before it counts that epoch as done.
        finished = batches.is_last_batch and batches.current.processed == batches.current.ready
        uncounted = self.fetching and finished and epochs.processed < epochs.started
        return int(epochs.processed + uncounted)

    def publish_epoch(self) -> SharedIntegers:
        """The epoch, kept up to date in memory that persistent workers can read."""
        if self.trainer not in _published:
            _published[self.trainer] = os.getpid(), SharedIntegers([0])
            callbacks = sys.modules[self.package].callbacks
            self.trainer.callbacks.append(callbacks.LambdaCallback(on_train_epoch_start=_publish))
        owner, epoch = _published[self.trainer]
        if owner == os.getpid():  # a forked worker's copy of the trainer stands still
            epoch[0] = self.epoch
        return epoch


def current_run() -> Run | None:
    packages = tuple(f"{name}." for name in _PACKAGES if name in sys.modules)
    frame: FrameType | None = sys._getframe() if packages else None
    fetching = False
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(packages):
            fetching |= module.endswith(".loops.fetchers")
            if module.endswith(".trainer.trainer") and "self" in frame.f_locals:
                package = module.removesuffix(".trainer.trainer")
                return Run(package, frame.f_locals["self"], fetching)
        frame = frame.f_back
    return None


def epoch_for_workers() -> SharedIntegers | None:
    """The published epoch, if a trainer is now asking for training data."""
    run = current_run()
    return run.publish_epoch() if run and run.fetching and run.training else None


@functools.cache
def publish_before_forks() -> None:
    """A dataset inside a Subset, say, hears nothing else before its workers start."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=epoch_for_workers)


def _publish(*_: object) -> None:
    if run := current_run():
        run.publish_epoch()
