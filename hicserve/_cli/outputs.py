"""Files that the command line writes. None appears under its name until it is whole."""

import contextlib
import importlib.util
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, BinaryIO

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
    refuse_existing(out, force)
    if out.is_dir() and any(out.iterdir()) and not (out / "zarr.json").exists():
        raise ExportError(f"{out} is a folder that holds something else. Choose another name.")


def refuse_existing(out: Path, force: bool) -> None:
    if out.exists() and not force:
        raise ExportError(f"{out} exists. Choose another name, or replace it with --force.")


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
    with whole_file(out, force=True) as file:
        if out.suffix in (".npz", ".png"):
            file.write(
                client._encoded(sample, query, options | colours | {"format": out.suffix[1:]})
            )
        elif out.suffix == ".npy":
            np.save(file, client.fetch(sample, *query, **options))
        else:
            np.savetxt(file, client.fetch(sample, *query, **options), "%s", "\t")


@contextlib.contextmanager
def whole_file(out: Path, force: bool) -> Iterator[BinaryIO]:
    """A draft that takes the name `out` if the block ends well, and is removed if not."""
    draft = draft_of(out)
    with exclusively(draft):
        try:
            refuse_existing(out, force)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(out)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise


@contextlib.contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Lock a folder, or a file that is made if need be, where the file system has locks."""
    if importlib.util.find_spec("fcntl") is None:
        yield
        return
    import fcntl

    # NFS locks only a file that is open for writing.
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Its last holder may have renamed it since it was opened.
            taken = not os.path.samestat(os.fstat(descriptor), path.stat())
        except (BlockingIOError, FileNotFoundError):
            taken = True
        except OSError:
            taken = False
        if taken:
            raise ExportError(f"Another export is writing {path}. Wait for it.")
        yield
    finally:
        os.close(descriptor)
