"""The standard workload on its way to a GPU, and on more and more workers.

Without a GPU it runs on the CPU, which shows only that it runs.
"""

import numpy as np
import torch

import hicserve
from benchmarks import data
from benchmarks.measuring import CORES, loader_rate, median_of, seconds, table
from benchmarks.workload import EPOCH

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WAYS = {
    "plain": {},
    "plain, pinned": {"pin_memory": True},
    "direct": {"transfer": "direct"},
    "counts": {"transfer": "counts"},
}


def run():
    paths = data.maps()
    names, rows = list(paths), []
    for count in sorted({1, 2, 4, 8, 16, CORES} & set(range(CORES + 1))):
        with hicserve.launch(paths.values(), workers=count) as client:

            def rate(seed, client=client, count=count):
                regions = data.windows(2 * EPOCH * count, seed)
                return loader_rate(client, names, regions, prefetch=2 + count)

            rows.append([count, rate(99), median_of(rate)])
    table(["Workers", "First epoch, windows/s", "Warm"], rows)

    with hicserve.launch(paths.values(), workers=max(2, CORES - 2)) as client:
        regions, options = data.windows(2 * EPOCH, 0), {"resolution": data.RESOLUTION}
        array = client.fetch_batch(names, regions[:256], **options).swapaxes(0, 1)
        sources = {"precomputed, pinned": _Precomputed(array, len(regions) // 8)}
        options |= {"device": DEVICE, "prefetch": 2 + CORES}
        for name, way in WAYS.items():
            loader = hicserve.Loader(client, names, regions, **options, **way, map=_matrices)
            sources[name] = loader
        rows = [[name, *_measure(source, len(names))] for name, source in sources.items()]
    waiting = ["A small model's waiting, %"] * (DEVICE == "cuda")
    table([f"To {DEVICE}", "Windows/s", *waiting], rows)


def _matrices(batch):
    return batch.matrices


class _Precomputed:
    """At its best: each example is copied straight from pinned memory."""

    def __init__(self, array, count):
        self.array = torch.from_numpy(array.copy())
        self.array = self.array.pin_memory() if DEVICE == "cuda" else self.array
        self.picks = np.random.default_rng(0).integers(0, len(array), (count, 8)).tolist()

    def __len__(self):
        return len(self.picks)

    def __iter__(self):
        for picks in self.picks:
            batch = torch.empty(len(picks), *self.array.shape[1:], device=DEVICE)
            for out, pick in zip(batch, picks, strict=True):
                out.copy_(self.array[pick], non_blocking=True)
            yield batch


def _measure(source, channels):
    def epoch(batches, step):
        return seconds(lambda: float(sum(map(step, batches))))

    epoch(source, torch.sum)
    yield 8 * channels * len(source) / median_of(lambda _: epoch(source, torch.sum))
    if DEVICE == "cuda":
        layers = [torch.nn.Conv2d(width, 32, 3) for width in (channels, 32, 32, 32)]
        model = torch.nn.Sequential(*layers).to(DEVICE)

        def train(batch):
            loss = model(batch.nan_to_num()).mean()
            loss.backward()
            return loss.detach()

        resident = [next(iter(source))] * len(source)
        alone = median_of(lambda _: epoch(resident, train))
        yield 100 * (1 - alone / median_of(lambda _: epoch(source, train)))
