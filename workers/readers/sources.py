"""The bytes of a file, wherever it is."""

from hicserve.errors import UnreadableFileError
from hicserve.workers.protocol.files import FileVersion, is_remote
from hicserve.workers.readers.byte_source import ByteSource, LocalFile, Sidecar, local_sidecar
from hicserve.workers.readers.interface import ReaderSettings
from hicserve.workers.readers.remote.file import RemoteFile
from hicserve.workers.readers.remote.urls import beside
from hicserve.workers.readers.remote.versions import remote_version


def open_source(version: FileVersion, settings: ReaderSettings) -> ByteSource:
    if is_remote(version.location):
        return RemoteFile(version, settings)
    return LocalFile(version.location)


def sidecar_of(version: FileVersion, settings: ReaderSettings) -> Sidecar:
    """The files beside this one. One that its host refuses counts as absent."""

    def on_host(suffix: str) -> ByteSource | None:
        try:
            found = remote_version(beside(version.location, suffix), settings.remote_timeout)
        except UnreadableFileError:
            return None
        return RemoteFile(found, settings)

    return on_host if is_remote(version.location) else local_sidecar(version.location)
