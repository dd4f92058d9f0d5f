"""Planning one region of a genome, or of a track."""

from hicserve._genome.regions import Region
from hicserve._wire.inputs import Tracks
from hicserve._wire.requests import SequenceRequest, TrackRequest
from hicserve.app.catalog.inputs import InputFile
from hicserve.app.planning.limits import Limits, check_size
from hicserve.app.planning.plan import Coordinates, Output, Plan
from hicserve.app.planning.stretches import DNAOutput, TracksOutput
from hicserve.errors import OutOfRangeError, RegionError
from hicserve.workers.protocol.inputs import Stretch


def plan_sequence(request: SequenceRequest, genome: InputFile, limits: Limits) -> Plan:
    stretch, length = _locate(request, genome)
    indexes = {genome.version.identity: genome.index}
    output = DNAOutput("sequence", (), (length,), "uint8", [[stretch]], length, None, indexes)
    return _plan(output, stretch, length, genome, limits)


def plan_track(request: TrackRequest, track: InputFile, limits: Limits) -> Plan:
    stretch, bases = _locate(request, track)
    length = -(-bases // request.resolution)
    wanted = Tracks(track.name, resolution=request.resolution, missing=request.missing)
    output = TracksOutput("track", (), (length,), request.dtype, [[stretch]], length, wanted)
    return _plan(output, stretch, length * request.resolution, track, limits)


def _locate(request: SequenceRequest | TrackRequest, file: InputFile) -> tuple[Stretch, int]:
    try:
        chrom, region = file.chromosomes.locate(request.region)
        name, length = file.chromosomes.names[chrom], file.chromosomes.lengths[chrom]
        _check_inside(region, name, length, request.edge)
    except RegionError as error:
        raise type(error)(f"The {file}: {error}") from None
    stretch = Stretch(file.name, file.version, name, region.start, request.strand == "-")
    return stretch, region.end - region.start


def _check_inside(region: Region, name: str, length: int, edge: str) -> None:
    if edge == "error" and (region.start < 0 or region.end > length):
        raise OutOfRangeError(
            f"Region {region} passes an end of {name}, which is {length:,} bp long. "
            "Shorten it, or use edge='pad'."
        )


def _plan(output: Output, stretch: Stretch, bases: int, file: InputFile, limits: Limits) -> Plan:
    check_size(limits, [output])
    side = (stretch.chrom, stretch.start, stretch.start + bases, "+-"[stretch.reverse])
    used: Coordinates = side + side
    return Plan(output, {}, [used], [], origins=(file.origin,))
