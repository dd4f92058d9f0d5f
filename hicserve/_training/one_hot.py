"""Expanding DNA on a device, which it reached as one byte a base."""

import math
from typing import Any

from hicserve._client.tensors import load_torch
from hicserve._wire.inputs import DNA


def expand(codes: Any, dna: DNA) -> Any:
    """What the server gives for `dna`, from what it gives with ``one_hot=False``."""
    torch, count = load_torch(), len(dna.channels)
    channels = torch.arange(count, dtype=codes.dtype, device=codes.device)
    codes = codes.unsqueeze(-1 if dna.channels_last else -2)
    marked = codes == (channels if dna.channels_last else channels.unsqueeze(-1))
    values = marked.to(getattr(torch, dna.dtype))
    if dna.unknown != 0:
        values.masked_fill_(codes == count, math.nan if dna.unknown is None else dna.unknown)
    return values
