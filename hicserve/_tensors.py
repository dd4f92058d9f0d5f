"""torch, imported only when a tensor is asked for."""

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hicserve._extras import require

if TYPE_CHECKING:
    import torch

_IMPORTED_BY = os.getpid()
_PF_FORKNOEXEC = 0x40


def load_torch() -> Any:
    """torch, limited to one thread in a forked child.

    A child inherits the state of its parent's thread pool but not the threads, so its first
    parallel operation, even the copy that sends a tensor back, would wait for ever.
    """
    module = require("torch", "torch")
    if _is_forked(os.getpid()) and module.get_num_threads() != 1:
        module.set_num_threads(1)
    return module


def to_tensor(array: np.ndarray[Any, Any]) -> "torch.Tensor":
    """The same memory, as a tensor."""
    tensor: torch.Tensor = load_torch().from_numpy(array)
    return tensor


@functools.cache
def _is_forked(pid: int) -> bool:
    if pid != _IMPORTED_BY:
        return True
    try:
        # hicserve may have been imported only after the fork. Linux still knows.
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & _PF_FORKNOEXEC)
