"""Random numbers as pure functions of counters.

Checkpoints depend on every bit of this, so it must never change, and uses no library's generator.
"""

import enum

_MASK = (1 << 64) - 1
_ROUNDS = 6


class Purpose(enum.IntEnum):
    ORDER = 1
    WINDOW = 2
    JITTER = 3
    FLIP = 4
    KEY = 5
    SAMPLE = 6
    DISTANCE = 7


def _mix(x: int) -> int:
    """One step of SplitMix64."""
    x = (x + 0x9E3779B97F4A7C15) & _MASK
    x = ((x ^ (x >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    x = ((x ^ (x >> 27)) * 0x94D049BB133111EB) & _MASK
    return x ^ (x >> 31)


def _bits(purpose: Purpose, *counters: int) -> int:
    state = _mix(purpose)
    for counter in counters:
        state = _mix(state ^ (int(counter) & _MASK))
    return state


def draw(bound: int, purpose: Purpose, seed: int, epoch: int, index: int) -> int:
    """A number in ``range(bound)``."""
    return _bits(purpose, seed, epoch, index) * bound >> 64


def shuffled(position: int, length: int, seed: int, epoch: int) -> int:
    """The index at one position of an epoch's permutation, without computing the others.

    A Feistel network permutes the next power of four; it is repeated until it lands in range.
    """
    half = max(3, ((length - 1).bit_length() + 1) // 2)
    low, key = (1 << half) - 1, _bits(Purpose.ORDER, seed, epoch)
    while True:
        left, right = position >> half, position & low
        for turn in range(_ROUNDS):
            left, right = right, left ^ (_mix(key ^ (turn << 56) ^ right) & low)
        position = left << half | right
        if position < length:
            return position
