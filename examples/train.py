"""Train a small network to restore the contacts that cohesin depletion removes, on the demo data.

    python examples/train.py                                  # Ctrl-C, and run it again to resume
    torchrun --standalone --nproc-per-node 2 examples/train.py

Under torchrun, the first rank of each node launches one server for all the node's ranks.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import hicserve
from hicserve import transforms as T

SAMPLES = ["cohesin_depleted", "wildtype"]  # the input, then the target
RESOLUTION = 16_000
LOG_RATIO = [T.Coarsegrain(), T.ObservedOverExpected(), T.Log(), T.Clip(min=-2, max=2)]


def node_client():
    """One server for each node. A client pickles to its address and token."""
    local_rank = int(os.environ.get("LOCAL_RANK", 0))
    client = hicserve.launch(demo=True) if local_rank == 0 else None
    if not dist.is_initialized():
        return client
    clients = [None] * dist.get_world_size()
    dist.all_gather_object(clients, client)
    return client or clients[dist.get_rank() - local_rank]


def make_loader(client):
    windows = hicserve.RandomWindows(
        client.info(SAMPLES[0]).chromsizes,
        size=64 * RESOLUTION,
        resolution=RESOLUTION,
        count=95,
        exclude_chroms=["chr3"],
        masked=client.masked_regions(SAMPLES, resolution=RESOLUTION),
        max_masked=0.1,
    )
    return hicserve.Loader(
        client, SAMPLES, windows, flip=True, resolution=RESOLUTION, transform=LOG_RATIO
    )


def train(client, epochs, checkpoint, stop_after):
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(1, 16, 5, padding=2),
        nn.ReLU(),
        nn.Conv2d(16, 16, 3, padding=2, dilation=2),
        nn.ReLU(),
        nn.Conv2d(16, 1, 1),
    )
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3)
    loader = make_loader(client)
    parts = {"network": network, "optimizer": optimizer, "loader": loader}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)
    model = nn.parallel.DistributedDataParallel(network) if dist.is_initialized() else network
    leader = not dist.is_initialized() or dist.get_rank() == 0

    steps = 0
    for epoch in range(loader.epoch, epochs):
        for batch in loader:
            source, target = batch.matrices.split(1, dim=1)
            known = target.isfinite()
            loss = nn.functional.mse_loss(model(source.nan_to_num())[known], target[known])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if leader:
                draft = checkpoint.with_suffix(".tmp")
                torch.save({name: part.state_dict() for name, part in parts.items()}, draft)
                draft.replace(checkpoint)
            steps += 1
            if steps == stop_after:
                return
        if leader:
            print(f"epoch {epoch}: loss {loss.item():.4f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--stop-after", type=int, help="stop after this many steps")
    arguments = parser.parse_args()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    with node_client() as client:
        train(client, **vars(arguments))
        if dist.is_initialized():
            dist.barrier()  # the server must outlive the other ranks' last batches
            dist.destroy_process_group()
