"""Results hold about their own size, and spare memory is given up."""

import tracemalloc

import numpy as np
import psutil
import pytest

import hicserve

CHROMOSOME = 4 * 1503**2


def shared_bytes():
    maps = psutil.Process().memory_maps(grouped=False)
    return sum(mapping.size for mapping in maps if "hicserve-result" in mapping.path)


@pytest.mark.parametrize("transport", ["auto", "shm", "npy"])
def test_tiny_results_do_not_hold_the_memory_of_large_ones(client, transport):
    expected, kept, before = client.fetch("a", "chr1:0-100").copy(), [], shared_bytes()

    def held():
        return shared_bytes() - before + tracemalloc.get_traced_memory()[0]

    with hicserve.Client(client.url, client.token, transport) as own:
        tracemalloc.start()
        try:
            for _ in range(12):
                own.fetch("a", "chr1")
                kept.append(own.fetch("a", "chr1:0-100"))
            assert held() < 1.5 * CHROMOSOME
            assert len([own.fetch("a", "chr1") for _ in range(4)]) == 4
            assert held() > 3.5 * CHROMOSOME  # kept for the next four
            kept += [own.fetch("a", "chr1:0-100") for _ in range(70)]
            assert held() < 0.5 * CHROMOSOME
        finally:
            tracemalloc.stop()
    np.testing.assert_array_equal(kept, [expected] * 82)
    assert all(result.flags.writeable for result in kept)
