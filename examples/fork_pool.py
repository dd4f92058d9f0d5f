"""A loop that hangs in its second epoch with a plain reader, and ends with hicserve.

Each epoch forks a pool whose children return tensors, and the parent joins them with torch.cat.
That starts torch's thread pool, which the next epoch's children inherit without its threads.
hicserve limits torch to one thread in a forked child before it makes a tensor there.

In new code, use hicserve.Loader instead: it is faster, and needs no pool.
"""

import torch

import hicserve

REGIONS = ["chr1:2,000,000-4,000,000", "chr2:6,000,000-8,000,000"]


def read(sample):
    return client.fetch_batch([sample], REGIONS, resolution=4000, as_tensor=True)[0]


with hicserve.launch(demo=True) as client:
    samples = client.samples()
    expected = client.fetch_batch(samples, REGIONS, resolution=4000, as_tensor=True).flatten(0, 1)
    for epoch in range(3):
        with torch.multiprocessing.get_context("fork").Pool(4) as pool:
            batch = torch.cat(pool.map(read, samples))
        torch.testing.assert_close(batch, expected, rtol=0, atol=0, equal_nan=True)
        print(f"epoch {epoch}: {tuple(batch.shape)}")
