"""Packed tiles are small and exact, and safe to read while they are overwritten."""

import numpy as np
import pytest

from hicserve.workers.cache.packing import WIDTH, pack, unpack
from hicserve.workers.cache.tiles import TileAssembly, cut_tile
from hicserve.workers.protocol.windows import BLOCK


@pytest.mark.parametrize("dtype", [np.uint16, np.float64])
@pytest.mark.parametrize("height", [1, 13, BLOCK])
def test_counts_of_any_number_of_bits_come_back_in_any_rectangle(dtype, height):
    rng = np.random.default_rng(0)
    for bits in range(17):
        counts = rng.integers(0, 2**bits, (height, 2 * WIDTH)) >> np.arange(2 * WIDTH) // 70 % 9
        tile = cut_tile(counts.astype(dtype), WIDTH)
        for _ in range(10):
            (r0, r1), (c0, c1) = (np.sort(rng.choice(n + 1, 2, False)) for n in (height, WIDTH))
            assembly = TileAssembly([(r0, r1, c0, c1)], mirror=False)
            assembly.paste(*tile, 0, 0)
            np.testing.assert_array_equal(assembly.outs[0], counts[r0:r1, WIDTH + c0 : WIDTH + c1])


@pytest.mark.parametrize("largest", [1, 255, 256])
@pytest.mark.parametrize("count", [0, 1, 300, 1533, 1536, 1537, 3000])
@pytest.mark.parametrize("together", [True, False])
def test_a_tile_of_few_counts_comes_back(count, largest, together):
    rng, counts = np.random.default_rng(count), np.ones((BLOCK, 2 * WIDTH), np.uint16)
    own = np.zeros(BLOCK * WIDTH, np.uint16)
    places = np.arange(-count, 0) if together else rng.choice(own.size, count, False)
    own[places] = rng.integers(1, largest + 1, count)
    own[places[-1:]] = largest
    counts[:, WIDTH:] = own.reshape(BLOCK, WIDTH)
    assembly = TileAssembly([(0, BLOCK, 0, WIDTH)], mirror=False)
    assembly.paste(*cut_tile(counts, WIDTH), 0, 0)
    np.testing.assert_array_equal(assembly.outs[0].ravel(), own)


@pytest.mark.parametrize(("depth", "most_bits"), [(0.1, 0.3), (40, 3), (1000, 5.5)])
def test_a_tile_takes_a_few_bits_a_cell(depth, most_bits):
    distance = abs(np.subtract.outer(range(BLOCK), range(WIDTH)))
    counts = np.random.default_rng(0).poisson(depth / (1 + distance)).astype(np.uint16)
    assert 8 * len(cut_tile(counts, 0)[1]) < most_bits * counts.size


def test_a_tile_whose_header_is_overwritten_reads_nothing_beyond_its_bytes():
    packed = pack(np.zeros((BLOCK, WIDTH), np.uint16), 0, 0)
    memory = np.full(4 << 20, 255, np.uint8)
    tile = np.zeros((BLOCK, WIDTH), np.uint8)
    unpack(memory[: len(packed)], tile, -5, 1000, -5, 1000)
    assert not tile.any()
