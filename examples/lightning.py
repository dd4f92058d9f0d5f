"""Train with Lightning on two CPU ranks, to fill in the missing rows and columns of a contact map.

python examples/lightning.py                    # on the demo data
python examples/lightning.py map.cool           # Ctrl-C, and run it again to resume
"""

import argparse
import sys
from pathlib import Path

# Search this folder last, or Python takes this file for the lightning package.
sys.path.append(sys.path.pop(0))

import lightning as L
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn

import hicserve
from hicserve import transforms as T


class Windows(L.LightningDataModule):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def setup(self, stage):
        """The first rank launches one server for all. A client pickles to its address and token."""
        client = None
        if self.trainer.is_global_zero:
            client = hicserve.launch(self.path or (), demo=not self.path, transport="shm")
        self.launched, self.client = client, self.trainer.strategy.broadcast(client)

    def train_dataloader(self):
        sample = self.client.samples()[0]
        info = self.client.info(sample)
        resolution = min(info.resolutions)
        windows = hicserve.RandomWindows(info.chromsizes, 64 * resolution, resolution, count=96)
        options = {"resolution": resolution, "balance": False, "transform": [T.Log(pseudocount=1)]}
        return hicserve.Loader(self.client, sample, windows, flip=True, **options)


class Inpainter(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = nn.Sequential(
            nn.Conv2d(1, 16, 5, padding=2), nn.ReLU(), nn.Conv2d(16, 1, 5, padding=2)
        )

    def training_step(self, batch):
        damaged = batch.matrices.clone()
        damaged[..., ::4, :] = damaged[..., ::4] = 0
        loss = nn.functional.mse_loss(self.network(damaged), batch.matrices)
        if self.trainer.is_last_batch:
            self.print(f"epoch {self.current_epoch}: loss {loss:.4f} at {batch.regions[0]}")
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=3e-3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("map", nargs="?", help="a .cool, .mcool or .hic file; by default, the demo")
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.ckpt"))
    parser.add_argument("--stop-after", type=int, default=-1, help="stop at this step")
    arguments = parser.parse_args()
    checkpoint = arguments.checkpoint

    L.seed_everything(0)
    every_step = ModelCheckpoint(
        checkpoint.parent, checkpoint.stem, every_n_train_steps=1, enable_version_counter=False
    )
    trainer = L.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=3,
        max_steps=arguments.stop_after,
        callbacks=[every_step],
        logger=False,
        enable_progress_bar=False,
    )
    saved = checkpoint.with_suffix(".ckpt")
    trainer.fit(Inpainter(), Windows(arguments.map), ckpt_path=saved if saved.exists() else None)
