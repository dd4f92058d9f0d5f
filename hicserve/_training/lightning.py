"""What a running Lightning trainer is doing.

Lightning tells a dataset nothing. It tells a sampler the epoch only after a DataLoader's workers
have begun to fetch, and does not say whether it is for training. So the trainer is looked up on
the call stack, which a forked worker inherits. Lightning is never imported here.
"""

import enum
import functools
import os
import secrets
import sys
import weakref
from dataclasses import dataclass
from types import FrameType
from typing import Any

from hicserve._client.tensors import SharedIntegers

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")

NEW_TRAINER = (
    "This Trainer counts epochs from 0 again, so it gets the same batches as the last one. For new "
    "ones, call set_epoch(n) on the Loader or ContactDataset before fit, with the first epoch not "
    "yet seen, or set_epoch(0) if this is meant."
)

# For each trainer, the process that runs it, and its facts.
_published: weakref.WeakKeyDictionary[Any, tuple[int, SharedIntegers]] = weakref.WeakKeyDictionary()
# Those that began to iterate before a checkpoint's loop state could be restored.
_early_fetchers: weakref.WeakSet[Any] = weakref.WeakSet()


class Fact(enum.IntEnum):
    """What is published about a trainer."""

    EPOCH = 0
    IDENTITY = 1  # never 0
    RESUMED = 2


@dataclass(frozen=True)
class Run:
    """The trainer that the caller runs under.

    Attributes
    ----------
    fetching
        The call comes from the trainer's own iteration over its data, not from a hook or step.
    looping
        The call comes from within the fit loop, so any checkpoint has been restored.
    """

    package: str
    trainer: Any
    fetching: bool
    looping: bool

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

    @property
    def in_mid_epoch(self) -> bool:
        epochs = self.trainer.fit_loop.epoch_progress.current
        return bool(epochs.processed < epochs.started)

    def publish(self) -> SharedIntegers:
        """Each `Fact`, kept up to date in memory that persistent workers can read."""
        if self.trainer not in _published:
            _published[self.trainer] = os.getpid(), SharedIntegers([0, secrets.randbits(62) + 1, 0])
        callbacks = self.trainer.callbacks  # a Tuner swaps this list for the time of its search
        if not any(getattr(each, "on_train_epoch_start", None) is _publish for each in callbacks):
            callback = sys.modules[self.package].callbacks.LambdaCallback
            callbacks.append(
                callback(on_train_start=_resume_early_fetcher, on_train_epoch_start=_publish)
            )
        owner, facts = _published[self.trainer]
        if owner == os.getpid():  # a forked worker's copy of the trainer stands still
            facts[Fact.EPOCH], facts[Fact.RESUMED] = self.epoch, bool(self.trainer.ckpt_path)
        return facts

    def note_early_fetcher(self) -> None:
        """``estimated_stepping_batches`` makes the iterator that a resumed run goes on to use."""
        fetcher = self.trainer.fit_loop._data_fetcher
        if self.training and not self.looping and fetcher is not None:
            self.publish()
            _early_fetchers.add(fetcher)

    def restart_workers(self) -> None:
        """Drop what a DataLoader's workers fetched before the first hook could choose an epoch."""
        loop = self.trainer.fit_loop
        fetcher = loop._data_fetcher
        if fetcher is None or fetcher.fetched or self.fetching or self.in_mid_epoch:
            return
        if any(getattr(loader, "num_workers", 0) for loader in loop._combined_loader.flattened):
            iter(fetcher)


def starts_over(facts: SharedIntegers, last_trainer: int) -> bool:
    """Whether another trainer has had this data, and this one does not resume its run."""
    return last_trainer not in (0, facts[Fact.IDENTITY]) and not facts[Fact.RESUMED]


def current_run() -> Run | None:
    packages = tuple(f"{name}." for name in _PACKAGES if name in sys.modules)
    frame: FrameType | None = sys._getframe() if packages else None
    fetching = looping = False
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(packages):
            fetching |= module.endswith(".loops.fetchers")
            looping |= module.endswith(".loops.fit_loop") and frame.f_code.co_name == "run"
            if module.endswith(".trainer.trainer") and "self" in frame.f_locals:
                package = module.removesuffix(".trainer.trainer")
                return Run(package, frame.f_locals["self"], fetching, looping)
        frame = frame.f_back
    return None


def facts_for_workers() -> SharedIntegers | None:
    """The published facts, if a trainer is now asking for training data."""
    run = current_run()
    if not (run and run.fetching and run.training):
        return None
    run.note_early_fetcher()
    return run.publish()


@functools.cache
def publish_before_forks() -> None:
    """A dataset inside a Subset, say, hears nothing else before its workers start."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=facts_for_workers)


def _publish(*_: object) -> None:
    if run := current_run():
        run.publish()


def _resume_early_fetcher(trainer: Any, _: object) -> None:
    """Do what Lightning skips when it finds its data set up already."""
    loop = trainer.fit_loop
    if loop._data_fetcher in _early_fetchers and trainer.ckpt_path:
        _publish()  # persistent workers are not forked again
        loop._load_combined_loader_states()
        iter(loop._data_fetcher)
