"""Where the demo data lives. Another process writes it, since the front end loads no HDF5."""

import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs

from hicserve.errors import StartupError


def ensure_demo() -> Path:
    """The folder of demo data, written on first use."""
    folder = platformdirs.user_cache_path("hicserve") / "demo-1"
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            command = [sys.executable, "-P", "-m", "hicserve.workers.demo.maps", f"{draft}/demo"]
            subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
            Path(draft, "demo").rename(folder)
    except (OSError, subprocess.CalledProcessError) as error:
        if not folder.is_dir():  # else another server wrote it meanwhile
            raise StartupError(
                f"Cannot write the demo data to {folder}: {error}. Set XDG_CACHE_HOME."
            ) from None
    return folder
