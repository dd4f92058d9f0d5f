"""The clock of timeouts. It stands still while the process is suspended, as by Ctrl-Z or Slurm.

No system clock does that, so this one counts only the time between readings that are close
together. Whoever waits must read it every `TICK` seconds.
"""

import time
from collections.abc import Callable

TICK = 0.1
_LONGEST_GAP = 0.25

# The system's time and ours at the last reading. Threads replace the pair whole, without a lock.
_last = (time.monotonic(), 0.0)


def now(longest_gap: float = _LONGEST_GAP) -> float:
    """Seconds awake. After a wait that could not read the clock, pass that wait's limit."""
    global _last
    before, awake = _last
    system = time.monotonic()
    awake += min(system - before, longest_gap)
    _last = (system, awake)
    return awake


def wait(seconds: float, block: Callable[[float], object] = time.sleep) -> bool:
    """Call `block` with short times until it gives something true, or else for `seconds`."""
    deadline = now() + seconds
    while (left := deadline - now()) > 0:
        if block(min(left, TICK)):
            return True
    return False
