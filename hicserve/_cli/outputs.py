"""Files that the command line writes. None appears under its name until it is whole."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from hicserve._client.client import Client
from hicserve._genome.regions import WindowQuery
from hicserve._messages import choices
from hicserve.errors import ExportError

MATRIX_SUFFIXES = (".npy", ".npz", ".tsv", ".png")


def check(out: Path, suffixes: Collection[str], force: bool) -> None:
    if out.suffix not in suffixes:
        raise ExportError(f"The suffix of {out} gives its format. {choices(suffixes)}")
    if not out.absolute().parent.is_dir():
        raise ExportError(f"The folder {out.parent} does not exist. Create it.")
    if out.exists() and not force:
        raise ExportError(f"{out} exists. Choose another name, or replace it with --force.")
    if out.is_dir() and any(out.iterdir()) and not (out / "zarr.json").exists():
        raise ExportError(f"{out} is a folder that holds something else. Choose another name.")


def draft_of(out: Path) -> Path:
    return out.with_name(out.name + ".partial")


def write_matrix(
    client: Client,
    sample: str,
    query: WindowQuery,
    options: dict[str, Any],
    colours: dict[str, Any],
    out: Path,
) -> None:
    draft = draft_of(out)
    try:
        with draft.open("wb") as file:
            if out.suffix in (".npz", ".png"):
                file.write(
                    client._encoded(sample, query, options | colours | {"format": out.suffix[1:]})
                )
            elif out.suffix == ".npy":
                np.save(file, client.fetch(sample, *query, **options))
            else:
                np.savetxt(file, client.fetch(sample, *query, **options), "%s", "\t")
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)
