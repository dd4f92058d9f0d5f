"""Depending on the folder that the server was started in no longer than the start."""

import os
from pathlib import Path

from hicserve.app.settings import Settings
from hicserve.errors import StartupError
from hicserve.workers.protocol.files import is_remote


def with_absolute_paths(settings: Settings) -> Settings:
    """Also makes PYTHONPATH absolute, with which Python could not start in a deleted folder."""
    try:
        paths = [path if is_remote(path) else _absolute(path) for path in settings.paths]
        files = {
            name: Path(_absolute(str(path)))
            for name in ("sheet", "cache_dir", "socket", "tls_cert", "tls_key")
            if (path := getattr(settings, name)) is not None
        }
        if search := os.environ.get("PYTHONPATH"):
            os.environ["PYTHONPATH"] = os.pathsep.join(map(_absolute, search.split(os.pathsep)))
    except FileNotFoundError:
        raise StartupError(
            "The current folder has been deleted. Change to another, or give absolute paths."
        ) from None
    return settings.model_copy(update={"paths": paths, **files})


def leave_if_deleted() -> None:
    """A process cannot be spawned from a folder that is gone."""
    try:
        os.stat(os.getcwd())
    except OSError:
        os.chdir(os.sep)


def _absolute(path: str) -> str:
    """Only a leading ".." is resolved: a later one may follow a link, or be in a group's name."""
    path = os.path.expanduser(path)
    if os.path.isabs(path):
        return path
    folder, parts = Path.cwd(), path.split("/")
    while parts and parts[0] in ("", ".", ".."):
        folder = folder.parent if parts.pop(0) == ".." else folder
    return os.path.join(folder, "/".join(parts)) if parts else str(folder)
