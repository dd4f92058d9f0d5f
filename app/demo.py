"""Where the demo data lives. Another process writes it, since the front end loads no HDF5."""

import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs

from hicserve.errors import StartupError

_LAST = "genome.fa"  # the file that is put in place last


def ensure_demo() -> Path:
    """The folder of demo data, written on first use."""
    folder = platformdirs.user_cache_path("hicserve") / "demo-1"
    if (folder / _LAST).exists():
        return folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            command = [sys.executable, "-P", "-m", "hicserve.workers.demo.maps", f"{draft}/demo"]
            subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
            # An earlier version may have written some, which another server may be reading.
            for file in sorted(Path(draft, "demo").iterdir(), key=lambda file: file.name == _LAST):
                if not (folder / file.name).exists():
                    file.replace(folder / file.name)
    except (OSError, subprocess.CalledProcessError) as error:
        if not (folder / _LAST).exists():  # else another server wrote it meanwhile
            raise StartupError(
                f"Cannot write the demo data to {folder}: {error}. Set XDG_CACHE_HOME."
            ) from None
    return folder
