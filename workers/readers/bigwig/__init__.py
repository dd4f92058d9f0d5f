"""bigWig tracks, read from their own data and never from zoom levels."""

from hicserve.workers.readers.bigwig.track import BigWig

__all__ = ["BigWig"]
