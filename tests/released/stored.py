"""The files that the release wrote, and a server for which they hold."""

import io
import json
import os
import pickle
import shutil
import zipfile

import hicserve
from tests.servers import ROOT

COMMIT = "57f6d64"
FOLDER = ROOT / "tests" / "fixtures" / COMMIT
SAMPLES = ["a", "b"]
TOKEN = "released-token"
# As long as a server's URL, so that one can stand for the other inside a pickle.
PLACEHOLDER = b"http://replace.invalid"
# Exports and Dask arrays know a file by its size and this time, which git does not keep.
WRITTEN_NS = 1_700_000_000 * 10**9


def serve(folder):
    for name in SAMPLES:
        copy = shutil.copy(FOLDER / f"{name}.cool", folder)
        os.utime(copy, ns=(WRITTEN_NS, WRITTEN_NS))
    return hicserve.launch(folder, workers=1, token=TOKEN)


def read(name):
    return json.loads((FOLDER / name).read_text())


def address(server):
    host, _, port = server.url.rpartition(":")
    return f"{host}:{port:0>5}".encode()


def unpickle(name, server):
    with zipfile.ZipFile(FOLDER / "pickles.zip") as pickles:
        return pickle.loads(pickles.read(name).replace(PLACEHOLDER, address(server)))


def replace_inside(archive, old, new):
    """A zip, such as torch.save writes, with one text swapped for another."""
    changed = io.BytesIO()
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(changed, "w") as target:
        for entry in source.namelist():
            target.writestr(zipfile.ZipInfo(entry), source.read(entry).replace(old, new))
    changed.seek(0)
    return changed
