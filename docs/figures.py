"""Draw the manual's pictures from the demo data. The screenshot needs Chromium."""

import io
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

import matplotlib.pyplot as plt
from playwright.sync_api import sync_playwright

import hicserve

IMAGES = Path(__file__).resolve().with_name("images")


def png(client, **query):
    query = {"sample": "wildtype", "resolution": 4000, "format": "png", **query}
    headers = {"Authorization": f"Bearer {client.token}"}
    request = urllib.request.Request(f"{client.url}/v1/matrix?{urlencode(query)}", None, headers)
    with urllib.request.urlopen(request) as reply:
        return plt.imread(io.BytesIO(reply.read()))


def save(name, columns, panels):
    rows = len(panels) // columns
    figure, axes = plt.subplots(rows, columns, figsize=(2.8 * columns, 3 * rows), layout="tight")
    for ax, (title, image) in zip(axes.flat, panels.items(), strict=True):
        ax.imshow(image)
        ax.set(xticks=[], yticks=[])
        ax.set_title(title, size=10)
    figure.savefig(IMAGES / name, dpi=90)


def screenshot(client):
    view = "sample=wildtype&sample=cohesin_depleted&region=chr1:4,000,000-6,090,000&recipe=corigami"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 1010})
        page.add_init_script(f"sessionStorage.setItem('token', '{client.token}')")
        page.goto(f"{client.url}/?{view}")
        page.locator("#panels[aria-busy=false] .map").first.hover(position={"x": 134, "y": 56})
        page.screenshot(path=IMAGES / "page.png")


with hicserve.launch(demo=True) as client:
    windows = {
        "akita": {"region": "chr1:4M-5M", "bins": 512},
        "orca": {"region": "chr1:4M-5M", "bins": 1000},
        "corigami": {"region": "chr1:4M-5M", "bins": 209, "resolution": 16_000, "balance": False},
    }
    inputs = {f"input, {window['bins']} bins": png(client, **window) for window in windows.values()}
    outputs = {name: png(client, **window, transform=name) for name, window in windows.items()}
    save("presets.png", 3, inputs | outputs)

    raw = {"region": "chr1:4M-6M", "resolution": 16_000, "balance": False, "vmin": 0.5, "vmax": 300}
    thinned = png(client, **raw, transform='[{"step": "thin", "fraction": 0.0625}]')
    save("thinning.png", 2, {"full depth": png(client, **raw), "thinned to 1/16": thinned})
    screenshot(client)

with tempfile.TemporaryDirectory() as folder:
    example = IMAGES.parents[1] / "examples" / "enhance.py"
    flags = ["--picture", IMAGES / "enhance.png", "--out", Path(folder, "enhanced.cool")]
    subprocess.run([sys.executable, example, *flags], check=True)

    blocks = re.findall(r"```python\n(.*?)```", IMAGES.with_name("tutorial.md").read_text(), re.S)
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=folder, check=True)
    shutil.copy(Path(folder, "predicted.png"), IMAGES / "tutorial.png")
