"""The pool: hands jobs to workers, and replaces those that die or stall."""

import asyncio
import contextlib
import logging
import operator
import signal
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from hicserve._memory.lru import Lru
from hicserve.app.dispatch.process import WorkerProcess
from hicserve.app.dispatch.queues import FairQueue, QueuedJob
from hicserve.app.dispatch.routing import Router
from hicserve.errors import (
    DeadlineError,
    FileChangedError,
    HicserveError,
    SharedMemoryError,
    StartupError,
    UnavailableError,
    WorkerError,
)
from hicserve.workers.protocol.jobs import (
    NO_COUNTS,
    Answer,
    Ask,
    Counters,
    Held,
    Job,
    Progress,
    Reply,
    Result,
    SegmentJob,
    SegmentRef,
)
from hicserve.workers.protocol.startup import WorkerSettings

logger = logging.getLogger("hicserve")

# Time is counted in ticks, so that suspending the whole service does not expire any job.
_TICK = 0.2
_STOPPED_PATIENCE = 1.0
_START_PATIENCE = 600.0
_START_ATTEMPTS = 5
_START_PAUSE = 1.0
# A second job waits in the worker's socket, so that it never idles between two.
_PIPELINE = 2


@dataclass(eq=False)
class _Slot:
    """A place in the pool, which outlives the processes that fill it."""

    queue: FairQueue = field(default_factory=FairQueue)
    sent: deque[QueuedJob] = field(default_factory=deque)
    process: WorkerProcess | None = None
    ready: bool = False
    refusal: HicserveError | None = None
    waited: float = 0.0  # seconds without a word on the oldest job, or on starting
    compiling: bool = False
    own_first: bool = False
    counters: Counters = NO_COUNTS


class Pool:
    """Long-lived workers. Every job ends in its result or in a typed error."""

    def __init__(self, size: int, settings: WorkerSettings, job_timeout: float) -> None:
        self.size = size
        self.restarts = 0
        self.router = Router(size, cached=settings.cache_size > 0)
        # What workers noticed in a matrix. It goes with every later reply too, since a cached
        # block, or a stream that has begun, could not say it again.
        self.notes: Lru[str, str] = Lru(4096)
        self.failure: StartupError | None = None
        self._settings = settings
        self._job_timeout = job_timeout
        self._slots = [_Slot() for _ in range(size)]
        self._anyone = FairQueue()
        self._retired = NO_COUNTS
        self._segments: dict[int, SegmentRef] = {}
        self._held: weakref.WeakValueDictionary[str, Held] = weakref.WeakValueDictionary()
        self._supervisors: list[asyncio.Task[None]] = []
        self._started = asyncio.Event()

    def spawn(self) -> None:
        """Start the processes, which then load while the caller does other things."""
        for slot in self._slots:
            slot.process = WorkerProcess(self._settings)

    async def start(self) -> None:
        """Wait until every worker is ready."""
        self._supervisors = [asyncio.create_task(self._supervise(slot)) for slot in self._slots]
        await self._started.wait()
        if self.failure is not None:
            raise self.failure

    async def stop(self) -> None:
        for supervisor in self._supervisors:
            supervisor.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)
        await asyncio.gather(*(slot.process.end() for slot in self._slots if slot.process))
        self._fail_all(UnavailableError("The server is shutting down."))

    @property
    def ready(self) -> int:
        return sum(slot.ready for slot in self._slots)

    @property
    def queued(self) -> int:
        return len(self._anyone) + sum(len(slot.queue) + len(slot.sent) for slot in self._slots)

    @property
    def counters(self) -> list[Counters]:
        """Each worker's counters, then those of all former workers."""
        return [*(slot.counters for slot in self._slots), self._retired]

    def share(self, segment: SegmentRef) -> None:
        self._segments[segment.number] = segment

    def forget(self, segment: int) -> None:
        self._segments.pop(segment, None)
        for slot in self._slots:
            if slot.process is not None:
                slot.process.forget(segment)

    def hold(self, key: str, value: object) -> Held:
        """Let workers ask for a value. Equal keys must mean equal values."""
        return self._held.setdefault(key, Held(key, value))

    async def run_one(self, job: Job[Result], worker: int | None = None) -> Result:
        return (await self.run([(worker, job)]))[0]

    async def run(self, jobs: Iterable[tuple[int | None, Job[Result]]]) -> list[Result]:
        """Run one request's jobs, each on its worker or else on any, and give their results.

        The first error, or cancelling, drops the jobs that have not started.
        """
        if self.failure is not None:
            raise UnavailableError(str(self.failure))
        loop = asyncio.get_running_loop()
        waiting = []
        placed: defaultdict[int | None, int] = defaultdict(int)
        for worker, job in jobs:
            waiting.append(QueuedJob(job, loop.create_future()))
            queue = self._anyone if worker is None else self._slots[worker].queue
            queue.push(waiting[-1], placed[worker])
            placed[worker] += 1
        self._dispatch()
        try:
            return [await queued.outcome for queued in waiting]
        except FileChangedError:
            # The caller will try again into the same memory, so no writer may be left.
            running = [queued.outcome for queued in waiting if queued.sent]
            for queued in waiting:
                if not queued.sent:
                    queued.outcome.cancel()
            await asyncio.gather(*running, return_exceptions=True)
            raise
        finally:
            for queued in waiting:
                if not queued.outcome.cancel() and not queued.outcome.cancelled():
                    queued.outcome.exception()  # marks it as seen

    def _dispatch(self) -> None:
        for depth in range(_PIPELINE):
            for slot in self._slots:
                if not slot.ready or slot.process is None or len(slot.sent) > depth:
                    continue
                slot.own_first = not slot.own_first
                first, second = (slot.queue, self._anyone)[:: 1 if slot.own_first else -1]
                queued = first.pop() or second.pop()
                while queued is not None and not self._attach(slot.process, queued):
                    queued = first.pop() or second.pop()
                if queued is not None:
                    if not slot.sent:
                        slot.waited = 0.0
                    queued.sent = True
                    slot.sent.append(queued)
                    slot.process.send(queued.job)

    def _attach(self, process: WorkerProcess, queued: QueuedJob) -> bool:
        """Give a worker the segment that a job writes into, or else fail the job."""
        try:
            if isinstance(queued.job, SegmentJob):
                if queued.job.segment not in self._segments:
                    raise OSError("it was released")
                process.attach(self._segments[queued.job.segment])
        except OSError as error:
            _settle(queued, SharedMemoryError(f"A worker cannot map the result's memory: {error}."))
            return False
        return True

    def _on_reply(self, slot: _Slot, reply: Reply | Progress | Ask) -> None:
        slot.waited = 0.0
        if isinstance(reply, Ask):
            value = getattr(self._held.get(reply.key), "value", None)
            if value is not None and reply.part is not None:
                value = value[reply.part]
            if slot.process is not None:
                slot.process.send(Answer(value))
            return
        if isinstance(reply, Progress):
            slot.compiling = reply.compiling
            return
        result, error, notes, slot.counters = reply
        if not slot.ready:
            slot.refusal = error
            slot.ready = error is None
            if self.ready == self.size:
                self._started.set()
        else:
            for key, text in notes.items():
                self.notes.put(key, text)
            _settle(slot.sent.popleft(), error, result)
        self._dispatch()

    async def _supervise(self, slot: _Slot) -> None:
        failed_starts = 0
        while True:
            try:
                process = slot.process = slot.process or WorkerProcess(self._settings)
            except OSError as error:
                # A shortage of descriptors, memory or processes may pass.
                failed_starts += 1
                if failed_starts == _START_ATTEMPTS:
                    self._give_up(str(error))
                    return
                await asyncio.sleep(_START_PAUSE)
                continue
            slot.waited, slot.compiling = 0.0, False
            await process.listen(lambda reply: self._on_reply(slot, reply))
            overdue = await self._watch(slot, process)
            was_ready, slot.ready, slot.process = slot.ready, False, None
            cause = _describe_exit(await process.end())
            if overdue:
                cause = "it stalled and was killed"
            hits, misses, decoded, _ = map(operator.add, self._retired, slot.counters)
            self._retired = hits, misses, decoded, 0
            slot.counters = NO_COUNTS
            self._recover(slot, overdue, cause)

            failed_starts = 0 if was_ready else failed_starts + 1
            if slot.refusal is not None or failed_starts == _START_ATTEMPTS:
                self._give_up(str(slot.refusal or cause))
                return
            self.restarts += 1
            logger.warning("Replacing worker %d: %s.", process.pid, cause)

    async def _watch(self, slot: _Slot, process: WorkerProcess) -> bool:
        """Return when the worker has gone (False) or is overdue (True)."""
        stopped = 0.0
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_TICK):
                    await process.closed.wait()
                return False
            stopped = stopped + _TICK if process.is_stopped() else 0.0
            if slot.sent or not slot.ready:
                slot.waited += _TICK
            patience = self._job_timeout if slot.ready and not slot.compiling else _START_PATIENCE
            if slot.waited > patience or stopped > _STOPPED_PATIENCE:
                return True

    def _recover(self, slot: _Slot, overdue: bool, cause: str) -> None:
        """Queue a lost worker's jobs again. Only the one it was running takes the blame."""
        if slot.sent:
            slot.sent[0].strikes += 1
        while slot.sent:
            queued = slot.sent.popleft()
            subject = f"A job on sample {queued.job.subject!r}"
            if queued.strikes < 2:
                # It stays marked as sent: whoever waits for it still gets its outcome.
                self._anyone.push(queued, 0)
            elif overdue:
                advice = "Check the file's storage, ask for less, or raise --job-timeout."
                message = f"{subject} twice took over {self._job_timeout:g} s. {advice}"
                _settle(queued, DeadlineError(message))
            else:
                advice = "Check the file, and the memory that the server may use."
                _settle(queued, WorkerError(f"{subject} ended two workers ({cause}). {advice}"))
        self._dispatch()

    def _give_up(self, reason: str) -> None:
        self.failure = StartupError(f"Workers cannot start: {reason}")
        self._fail_all(UnavailableError(str(self.failure)))
        self._started.set()

    def _fail_all(self, error: HicserveError) -> None:
        for queue in (self._anyone, *(slot.queue for slot in self._slots)):
            while (queued := queue.pop()) is not None:
                _settle(queued, error)
        for slot in self._slots:
            for queued in slot.sent:
                _settle(queued, error)


def _settle(queued: QueuedJob, error: HicserveError | None, result: object = None) -> None:
    if queued.outcome.done():
        return
    if error is None:
        queued.outcome.set_result(result)
    else:
        queued.outcome.set_exception(error)


def _describe_exit(code: int | None) -> str:
    if code is not None and code < 0:
        return f"it ended on signal {-code}, {signal.strsignal(-code)}"
    return f"it exited with status {code}"
