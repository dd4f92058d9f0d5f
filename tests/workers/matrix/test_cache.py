"""What the decoded cache keeps."""

from types import SimpleNamespace

import pytest

import hicserve
from hicserve import Loader, RandomWindows
from hicserve.workers.cache.blocks import BlockCache
from tests.servers import metrics
from tests.training.loaders import epochs_until


@pytest.mark.parametrize("workers", [1, 3])
def test_each_block_is_decoded_once_however_many_workers(demo, workers):
    with hicserve.launch(demo, workers=workers) as client:
        windows = RandomWindows({"chr1": 16_000_000}, "2M", 4000, count=100)
        loader = Loader(client, ["wildtype", "replicate"], windows, resolution=4000)
        spans = [(r.start // 4000, r.end // 4000) for batch in loader for r in batch.regions]
        first = metrics(client)
        blocks = {block for lo, hi in spans for block in range(lo // 128, (hi - 1) // 128 + 1)}
        assert first["blocks_decoded_total"] == 2 * len(blocks)
        assert sum(1 for _ in loader) == 13
        hits, misses = (
            metrics(client)[k] - first[k] for k in ("cache_hits_total", "cache_misses_total")
        )
        assert hits / (hits + misses) > 0.95


def test_a_cache_just_too_small_still_gets_hits_and_keeps_its_budget(demo):
    with hicserve.launch(demo, workers=1, cache_size="2MB") as client:
        tiles = hicserve.TiledWindows({"chr1": 16_000_000}, 512 * 4000, 4000)  # 28 blocks of 82 kB
        loader = Loader(client, "wildtype", tiles, 1, shuffle=False, resolution=4000)
        assert len(epochs_until(loader, 6)) == 42
        after = metrics(client)
        assert after["cache_hits_total"] > 0.6 * 5 * 28
        assert after["cache_bytes"] <= 2_000_000


def read(cache, number, key="file|", small=False):
    """Whether a block of 10 bytes was in the cache, which may then take it."""
    if cache.tiles(key, number):
        return True
    if cache.admits(key, [number], small):
        cache.add(key, number, {0: SimpleNamespace(nbytes=10)})
    return False


def test_a_cyclic_scan_keeps_its_hits_and_a_new_one_takes_over():
    cache = BlockCache(200)
    hits = [sum(read(cache, number) for number in range(25)) for _ in range(10)]
    assert min(hits[1:]) >= 18
    hits = [sum(read(cache, number) for number in range(100, 110)) for _ in range(60)]
    assert hits[-1] == 10
    assert cache.counters[3] == 200


def test_a_small_read_is_kept_at_its_second_miss():
    cache = BlockCache(200)
    assert [read(cache, 0, small=True) for _ in range(3)] == [False, False, True]


def test_a_changed_files_blocks_make_room():
    cache = BlockCache(20)
    for key in ("old|", "old|", "other|"):
        read(cache, cache.decoded, key)
    cache.drop("old|")
    assert cache.counters[3] == 10
    assert [read(cache, 0, "new|") for _ in range(2)] == [False, True]
