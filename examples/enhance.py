"""Learn to restore a map from a sixteenth of its reads, and enhance a held-out chromosome.

python examples/enhance.py                                  # on the demo data
python examples/enhance.py --file yeast.cool --chrom IV --resolution 2000 --picture IV.png
"""

import argparse

import torch
from torch import nn

import hicserve
from hicserve import transforms as T

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--file", nargs=1, default=(), help="a map with raw counts")
parser.add_argument("--chrom", default="chr3", help="the chromosome to hold out")
parser.add_argument("--resolution", type=int, default=16_000)
parser.add_argument("--epochs", type=int, default=8)
parser.add_argument("--out", default="enhanced.cool")
parser.add_argument("--picture", help="a PNG to draw; needs matplotlib")
args = parser.parse_args()

client = hicserve.launch(args.file, demo=not args.file)
info, chrom, step = client.info(client.samples()[-1]), args.chrom, args.resolution
raw, thinned = {"resolution": step, "balance": False}, [T.Thin(1 / 16), T.Scale(16)]
pair = {"transform": T.Log(1), "inputs": {"low": hicserve.Contacts(transform=[*thinned, T.Log(1)])}}
grid = (info.chromsizes, 40 * step, step, 80 * step, 20 * step)  # tiles overlap by half

torch.manual_seed(0)
layers = [nn.Conv2d(1, 12, 7, padding=3), nn.ReLU(), nn.Conv2d(12, 12, 3, padding=1), nn.ReLU()]
net = nn.Sequential(*layers, nn.Conv2d(12, 1, 3, padding=1))
optimizer = torch.optim.Adam(net.parameters(), lr=3e-3)
tiles = hicserve.BandTiles(*grid, exclude_chroms=chrom)
training = hicserve.Loader(client, info.name, tiles, flip="keep_diagonal", **pair, **raw)
for _ in range(args.epochs):
    for batch in training:
        optimizer.zero_grad()
        nn.functional.mse_loss(net(batch.inputs["low"]), batch.matrices).backward()
        optimizer.step()

stitcher = hicserve.Stitcher(info.chromsizes, step)
tiles = hicserve.BandTiles(*grid, chroms=chrom, cover=True)
for batch in hicserve.Loader(client, info.name, tiles, 32, shuffle=False, **pair, **raw):
    logs = net(batch.inputs["low"].nan_to_num())  # NaN lies past the chromosome's end
    stitcher.add(batch.extents, logs.expm1().clamp(min=0))
stitcher.to_cool(args.out, assembly=info.assembly)

full = client.fetch(info.name, chrom, transform=T.Band(81), **raw)
low = client.fetch(info.name, chrom, transform=[*thinned, T.Band(81)], **raw)
for name, band in (("before", low), ("after", stitcher.band(chrom, 81))):
    print(f"SCC {name}: {hicserve.metrics.scc(band, full, smooth=1, band=True):.3f}")

if args.picture:
    import matplotlib.pyplot as plt

    region = hicserve.Region(chrom, 160 * step, 240 * step)
    full, low = (client.fetch(info.name, region, transform=t, **raw) for t in ([], thinned))
    figure, axes = plt.subplots(1, 2, figsize=(10.5, 4.9), layout="compressed")
    maps = {"a sixteenth": low, "enhanced": stitcher.fetch(region)}
    for ax, (name, upper) in zip(axes, maps.items(), strict=True):
        shown = {"labels": [name, "all reads"], "scale": "log", "vmin": 2, "vmax": full.max()}
        tracks = {"insulation": hicserve.metrics.insulation(upper, 6, kind="cooltools")}
        hicserve.plot(upper, region, lower=full, tracks=tracks, ax=ax, **shown)
    figure.savefig(args.picture, dpi=90)
