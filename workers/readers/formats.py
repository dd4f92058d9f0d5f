"""Choosing the reader for a file."""

from hicserve.errors import UnreadableFileError
from hicserve.workers.protocol.files import FileVersion, is_remote
from hicserve.workers.protocol.signatures import sniff
from hicserve.workers.readers.byte_source import LocalFile, Stream
from hicserve.workers.readers.cooler.file import CoolerFile
from hicserve.workers.readers.interface import ContactFile, ReaderSettings
from hicserve.workers.readers.remote.file import RemoteFile


def open_file(version: FileVersion, settings: ReaderSettings) -> ContactFile:
    """Open a file read-only, as what its content says it is."""
    remote = RemoteFile(version, settings) if is_remote(version.location) else None
    if remote is None:
        with open(version.location, "rb") as file:
            kind = sniff(file)
    else:
        kind = sniff(Stream(remote))
    if kind == "hdf5":
        return CoolerFile(version, settings, remote)
    if kind == "hic":
        # Only a worker that meets such a file loads its kernels.
        from hicserve.workers.readers.hic.file import HicFile

        return HicFile(remote or LocalFile(version.location), version, settings)
    reasons = {
        "gzip": "the file is gzipped, and must be unpacked with gunzip",
        "empty": "the file is empty",
    }
    raise UnreadableFileError(reasons.get(kind, "the file is neither HDF5 nor Juicer .hic"))
