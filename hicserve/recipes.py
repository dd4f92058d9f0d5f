"""Whole examples for published models, as dictionaries of `Loader` arguments.

    loader = hicserve.Loader(client, samples, regions, **recipes.akita("hg38"))

A recipe fixes the number of bins, counted from each region's start. Those bins, and the inputs'
flanks and shifts, obey a sampler's filters. ``train=False`` leaves out shuffling and augmentation.
A resolution or weights that a map lacks are derived: at 2,048 bp approximately if need be, and
otherwise only exactly. ``published=True`` keeps the quirks that a model's own weights expect.

Further keywords replace the recipe's own. With another ``resolution``, `orca` and `corigami` keep
their length in base pairs, and the others their number of bins.
"""

import bisect
import itertools
import math
import numbers
import operator
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from hicserve._genome.chromosomes import Chromosomes
from hicserve._genome.regions import Joined, Region
from hicserve._genome.units import parse_bp
from hicserve._labels.features import is_table
from hicserve._labels.labels import Labels
from hicserve._steps import (
    Band,
    Clip,
    Crop,
    FillNonFinite,
    Floor,
    Log,
    MinMax,
    ObservedOverExpected,
    Pool,
    Scale,
    ScaleToLargest,
    Smooth,
    Step,
    Stripes,
    Thin,
    presets,
)
from hicserve._tables.read import read_region_table
from hicserve._tables.values import column_names
from hicserve._wire.inputs import DNA, Contacts, Tracks
from hicserve.errors import InvalidRequestError

__all__ = ["akita", "akita2", "alphagenome", "corigami", "epiphany", "hicfoundation", "orca"]
__all__ += ["deephic", "orca_windows", "peakachu", "schicluster"]

# A served file's name, or with ``mix``, a mapping from samples to names.
_Name: TypeAlias = str | Mapping[str, str]

_AKITA = 2048
# By a window's length: the resolution, how far the DNA is shifted, and the nested targets in Mb.
_ORCA: dict[int, tuple[int, int, tuple[int, ...]]] = {
    1_000_000: (1000, 100, ()),
    32_000_000: (4000, 1000, (16, 8, 4, 2, 1)),
    256_000_000: (32_000, 4000, (128, 64, 32)),
}
# It keeps every read, and refuses values that are not counts.
_COUNTS = Thin(fraction=1)
# Each channel's mean and deviation.
_IMAGENET = {"red": (0.485, 0.229), "green": (0.456, 0.224), "blue": (0.406, 0.225)}


def akita(genome: _Name, *, train: bool = True, **changes: Any) -> dict[str, Any]:
    """Akita: ``inputs["dna"]`` (B, 4, 1048576), and targets (B, samples, 99681).

    Training shifts the DNA by up to 11 bases. The gap holds the real neighbours, not zeros.

    Notes
    -----
    The steps are checked against cooltools, and training also flips. The published pipeline has DNA
    as (L, 4) and the samples last, stores maps as float16, and draws one shift and one flip for a
    whole batch. Here each example has its own.

    Examples
    --------
    >>> recipe = hicserve.recipes.akita("genome", resolution=4000)
    >>> (batch,) = hicserve.Loader(client, "wildtype", ["chr1:0-2048k"], **recipe)
    >>> tuple(batch.inputs["dna"].shape), tuple(batch.matrices.shape)
    ((1, 4, 2048000), (1, 1, 99681))
    """
    inputs = {"dna": DNA(genome, shift=11 * train)}
    return _recipe(_AKITA, 512, presets.akita(), inputs, train) | changes


def akita2(genome: _Name, *, train: bool = True, **changes: Any) -> dict[str, Any]:
    """Akita v2: ``inputs["dna"]`` (B, 4, 1310720), and targets (B, samples, 130305).

    Training shifts the DNA by up to 11 bases, as published.

    Notes
    -----
    The steps are checked against cooltools and astropy, and follow the authors' analysis. A PyTorch
    port differs: it interpolates the target's gaps and zeroes the three middle diagonals before it
    smooths, turns N into a random base, and skips windows that are over half masked. Here N is
    zeros, and all your regions are used.

    Examples
    --------
    >>> hicserve.recipes.akita2("genome")["bins"]
    640
    """
    inputs = {"dna": DNA(genome, shift=11 * train)}
    return _recipe(_AKITA, 640, presets.akita2(), inputs, train) | changes


def orca(
    genome: _Name,
    size: Literal["1Mb", "32Mb", "256Mb"] | int = "1Mb",
    *,
    peaks: Any = None,
    train: bool = True,
    **changes: Any,
) -> dict[str, Any]:
    """Orca: ``inputs["dna"]`` (B, 4, size) with 0.25 for N, and targets (B, samples, 250, 250).

    At 32 Mb, ``inputs["16Mb"]`` to ``inputs["1Mb"]`` are nested targets on the window's centre.
    `peaks` is a table as for `Labels`, with a channel for each ``name`` in it.
    ``inputs["peaks"]`` is then (B, classes, 250): 1 where a pixel's bases touch a peak.

    At 256 Mb, the regions come from `orca_windows`, and the nested targets are ``"128Mb"`` to
    ``"32Mb"``. One-hot DNA would take 4 GB, so it is (B, size) codes: 0 to 3 for ACGT, else 4.

    Notes
    -----
    A window is 1,000 bins of 1 kb, 8,000 of 4 kb or 8,000 of 32 kb. Training flips, and shifts the
    DNA by up to 100, 1,000 or 4,000 bases. An example holds 512 MB of DNA at 32 Mb, and half that
    at 256 Mb: use ``batch_size=1``, and ``device=`` or a small ``prefetch``.

    The steps are checked against cooltools. The published pipeline differs:

    - Its shift runs from ``-s`` to ``s - 1``, and ours to ``s``. At 1 Mb, one flip serves its whole
      batch.
    - Its nested squares can lie anywhere in the window.
    - At 32 and 256 Mb, it skips windows that are over half masked. Here all your regions are used.
    - At 256 Mb, it draws windows as training goes, and shifts each piece by itself. Here the
      windows are a list, and the joined sequence has one shift.

    Examples
    --------
    >>> list(hicserve.recipes.orca("genome", "32Mb")["inputs"])
    ['dna', '16Mb', '8Mb', '4Mb', '2Mb', '1Mb']
    """
    length = parse_bp(size)
    if length not in _ORCA:
        raise InvalidRequestError(f"Orca's size is '1Mb', '32Mb' or '256Mb', not {size!r}.")
    resolution, shift, nested = _ORCA[length]
    resolution = parse_bp(changes.get("resolution", resolution))
    bins = length // resolution
    if bins % 250 and not {"bins", "transform"} & changes.keys():
        raise InvalidRequestError(
            f"Orca's target is 250 pixels of {length // 250:,} bp, which bins of {resolution:,} bp "
            f"cannot make. Choose a resolution that divides {length // 250:,}."
        )
    dna = DNA(genome, unknown=0.25, shift=shift * train, one_hot=length < 256_000_000)
    inputs: dict[str, Any] = {"dna": dna}
    if peaks is not None:
        inputs["peaks"] = _touching(peaks, length // 250)
    coarsegrain, *rest = presets.orca()
    for megabases in nested:
        crop = Crop(margin=(bins - megabases * 1_000_000 // resolution) // 2)
        inputs[f"{megabases}Mb"] = Contacts(transform=[coarsegrain, crop, *rest])
    return _recipe(resolution, bins, presets.orca(), inputs, train) | changes


def orca_windows(
    chromsizes: Mapping[str, int],
    count: int,
    seed: int = 0,
    *,
    size: int | str = "256Mb",
    resolution: int | str = 32_000,
    exclude_chroms: Iterable[str] = (),
) -> list[Joined]:
    """`count` windows for Orca at 256 Mb, each joined from chromosomes drawn by their length.

    Whole chromosomes are taken while they fit, and then a random part of one. Each piece gets a
    random strand and place. A chromosome may come twice, and its short last bin is left out.

    Examples
    --------
    >>> sizes = {"chr1": 248_956_422, "chr2": 242_193_529, "chr8": 145_138_636}
    >>> (window,) = hicserve.recipes.orca_windows(sizes, 1, exclude_chroms=["chr8"])
    >>> window.length, len(window.pieces)
    (256000000, 2)
    """
    genome, length, step = Chromosomes(chromsizes), parse_bp(size), parse_bp(resolution)
    if min(length, step) < 1 or length % step:
        raise InvalidRequestError("size must be a positive multiple of resolution.")
    excluded = [exclude_chroms] if isinstance(exclude_chroms, str) else exclude_chroms
    bins = {name: own // step for name, own in genome.sizes.items()}
    bins |= {genome.names[genome.index(name)]: 0 for name in excluded}
    if not any(bins.values()):
        raise InvalidRequestError("No chromosome with a whole bin is left. Exclude fewer.")
    # Of Python's draws, only this one is promised to stay the same in later versions.
    uniform = random.Random(operator.index(seed)).random
    names, ends = list(bins), list(itertools.accumulate(bins.values()))

    def pieces(left: int) -> Iterator[Region]:
        while left:
            chrom = names[bisect.bisect_right(ends, uniform() * ends[-1])]
            taken = min(left, bins[chrom])
            first = int(uniform() * (bins[chrom] - taken + 1))
            yield Region(
                chrom, first * step, (first + taken) * step, "+" if uniform() < 0.5 else "-"
            )
            left -= taken

    drawn = (Joined(pieces(length // step)) for _ in range(count))
    return [Joined(sorted(window.pieces, key=lambda _: uniform())) for window in drawn]


def corigami(
    genome: _Name,
    ctcf: _Name,
    atac: _Name,
    *,
    train: bool = True,
    published: bool = False,
    **changes: Any,
) -> dict[str, Any]:
    """C.Origami: targets (B, samples, 256, 256) from raw counts, and three inputs of 2,097,152 bp.

    ``inputs["dna"]`` is (B, L, 5) in the order ATCGN; ``"ctcf"``, as stored, and ``"atac"``, after
    ``log1p``, are (B, L, 1). The model takes ``torch.cat(list(batch.inputs.values()), -1)``.

    Two faults of the published pipeline are left out: a reversed window is always complemented,
    and the DNA is centred on the map's 209 bins. With `published`, the inputs start where the map
    does, as the published weights expect. Its Gaussian noise is yours to add.

    Notes
    -----
    The steps are checked against scikit-image, and training flips. The published pipeline differs:

    - It complements only half of the reversed windows, so a quarter of all hold DNA of neither
      strand.
    - Its map begins up to 9,999 bp before the DNA, and is 7,152 bp shorter.
    - It shifts DNA, tracks and map together by up to 2.9 Mb. Here, use `RandomWindows` or
      ``jitter=``.
    - It stores maps as float16, normalised at the scale of counts. Here they are raw, unless you
      give ``balance=``.
    - It stops at a letter other than ACGTN, which here is zeros.

    Examples
    --------
    >>> recipe = hicserve.recipes.corigami("genome", "ctcf", "atac")
    >>> 209 * recipe["resolution"] + 2 * recipe["inputs"]["dna"].flank
    2097152
    """
    resolution = parse_bp(changes.get("resolution", 10_000))
    bins = changes.get("bins", 2**21 // resolution)
    flank = max(0, 2**21 - bins * resolution) // 2
    shared = {"flank": flank, "offset": flank * published, "channels_last": True}
    inputs = {
        "dna": DNA(genome, channels="ATCGN", **shared),
        "ctcf": Tracks(ctcf, **shared),
        "atac": Tracks(atac, transform=[Log(pseudocount=1)], **shared),
    }
    recipe = _recipe(resolution, bins, presets.corigami(), inputs, train)
    return recipe | {"balance": False} | changes


def epiphany(
    tracks: Sequence[str] | Mapping[str, Sequence[str]], *, train: bool = True, **changes: Any
) -> dict[str, Any]:
    """Epiphany: ``inputs["tracks"]`` (B, tracks, 34000), and targets (B, samples, 200, 100).

    Regions are 3 Mb long. The target is observed over expected for their middle 2 Mb, and the
    tracks are 100 bp means that reach 700 kb beyond that. There is no augmentation.

    Notes
    -----
    A region is 300 bins of 10 kb, and the stripes are checked against numpy. The published targets
    come from HiC-DC+.

    Examples
    --------
    >>> hicserve.recipes.epiphany(["ctcf", "atac"])["inputs"]["tracks"].resolution
    100
    """
    steps = [
        ObservedOverExpected(ignore_diagonals=0),
        Stripes(width=100, margin=50),
    ]
    inputs = {"tracks": Tracks(tracks, resolution=100, flank=200_000)}
    return _recipe(10_000, 300, steps, inputs, train) | {"flip": False} | changes


def alphagenome(
    genome: _Name, *, train: bool = True, published: bool = False, **changes: Any
) -> dict[str, Any]:
    """AlphaGenome: ``inputs["dna"]`` (B, 4, 1048576), and targets (B, samples, 512, 512).

    Its preparation is unpublished, so the target is inferred: Orca's log ratios, without pooling.
    An interval off the grid moves down to the bin that holds its start, with its DNA. With
    `published`, the DNA is (B, L, 4), as the published weights take it.

    Notes
    -----
    The expected is the sample's unsmoothed genome-wide one, and training flips. The inferred steps
    are checked against cooltools, on a yeast map. Nearly all of AlphaGenome's intervals start off
    the 2,048 bp grid, and ``batch.regions`` says where each has moved. Its own targets have the
    samples last.

    Examples
    --------
    >>> recipe = hicserve.recipes.alphagenome("genome", resolution=4000, train=False)
    >>> (batch,) = hicserve.Loader(client, "wildtype", ["chr1:5000-2053000"], **recipe)
    >>> str(batch.regions[0]), tuple(batch.matrices.shape)
    ('chr1:4000-2052000', (1, 1, 512, 512))
    """
    steps = [step for step in presets.orca() if not isinstance(step, Pool)]
    inputs = {"dna": DNA(genome, channels_last=published)}
    return _recipe(_AKITA, 512, steps, inputs, train) | changes


def hicfoundation(
    *, cap: float | None = None, train: bool = True, published: bool = False, **changes: Any
) -> dict[str, Any]:
    """HiCFoundation: raw counts (B, 1, 224, 224) of one sample an example, and their image.

    The model takes ``torch.cat(list(batch.inputs.values()), 1)``, the channels red, green and blue,
    and each sample's ``client.info(sample).total_count``. Its weights expect just that, so
    `published` changes nothing. Training rejects a window that is under 5% non-zero, and an
    empty one is white.

    Parameters
    ----------
    cap
        The count that is full red, in place of each window's largest. The published models for
        loops take 1,000, and those that enhance shallow maps and cells 100.

    Notes
    -----
    Windows have bins of 10 kb, on or off the diagonal. A rejected window is drawn again if it is
    random, and left out if it is fixed. The published code divides 0 by 0 in an empty window, and
    in inference takes the total count of the chromosomes read. The steps are checked against numpy,
    on a yeast map.

    Examples
    --------
    >>> recipe = hicserve.recipes.hicfoundation(resolution=4000, train=False)
    >>> (batch,) = hicserve.Loader(client, "wildtype", ["chr1:0-896k"], **recipe)
    >>> list(batch.inputs), tuple(batch.inputs["red"].shape)
    (['red', 'green', 'blue'], (1, 1, 224, 224))
    """
    _need_counts("HiCFoundation", changes)
    if cap is not None and not _is_positive(cap):
        raise InvalidRequestError(f"cap is a positive count, not {cap!r}.")
    share: list[Step] = [FillNonFinite(value=0), Log(pseudocount=1)]
    share += [Scale(factor=1 / math.log1p(cap)), Clip(max=1)] if cap else [MinMax(min=0)]
    inputs = {}
    for name, (mean, deviation) in _IMAGENET.items():
        white = (1 - mean) / deviation
        steps = [*share, Scale(factor=-1 / deviation, offset=white)]
        red = [Scale(factor=0, offset=white), FillNonFinite(value=white)]
        inputs[name] = Contacts(transform=red if name == "red" else steps)
    own = {"balance": False, "flip": False, "mix": True, "min_nonzero": 0.05 if train else None}
    return _recipe(10_000, 224, [_COUNTS], inputs, train) | own | changes


def deephic(
    fraction: float = 1 / 16,
    cap: float = 100,
    *,
    train: bool = True,
    published: bool = False,
    **changes: Any,
) -> dict[str, Any]:
    """DeepHiC and HiCARN: targets and ``inputs["low"]``, both (B, samples, 40, 40) from 0 to 1.

    The regions are ``BandTiles(..., masked=, compact=True)``. The target is the raw counts, capped
    at 255 and divided by it. Training draws the input's reads afresh in each epoch.

    Parameters
    ----------
    fraction
        The share of the reads that the input keeps. To enhance a shallow map, give 1.
    cap
        The input's count that becomes 1. DeepHiC takes 80 for 1/25, 50 for 1/50 and 25 for 1/100.
    published
        Balance by ``"KR"`` and round down, draw once and with replacement, and divide the target
        by its chromosome's largest. For DeepHiC's weights for raw maps, add ``balance=False``.

    Notes
    -----
    The published tiles are 40 bins of 10 kb, up to 2.01 Mb apart. Training also flips. The steps
    are checked against numpy on a yeast map: the targets exactly, and the draw by its mean and
    variance. The published pipeline differs:

    - It rounds balanced values down, which erases faint contacts, and gives shallow chromosomes
      scales of their own. `published` does both, with other random numbers. Take
      ``masked_regions(weight="KR")`` then.
    - Its tiles lie on both sides of the diagonal, and none reaches the last unmasked bin. Ours lie
      on and above it, since the others are their transposes.

    Examples
    --------
    >>> masked = client.masked_regions("wildtype", resolution=4000)
    >>> sizes = client.info("wildtype").chromsizes
    >>> tiles = hicserve.BandTiles(sizes, "160kb", 4000, "804kb", masked=masked, compact=True)
    >>> recipe = hicserve.recipes.deephic(resolution=4000)
    >>> (batch,) = hicserve.Loader(client, "wildtype", tiles[:8], **recipe)
    >>> tuple(batch.inputs["low"].shape), float(batch.inputs["low"].max()) <= 1
    ((8, 1, 40, 40), True)
    """
    balance = changes.get("balance", "KR" if published else False)
    if {True, "weight"} & set(balance if isinstance(balance, list | tuple) else [balance]):
        raise InvalidRequestError(
            "DeepHiC needs values on the scale of counts, which the column 'weight' does not give. "
            "Use balance=False, or weights such as 'KR'."
        )
    if not (_is_positive(fraction) and fraction <= 1 and _is_positive(cap)):
        raise InvalidRequestError(
            "fraction is a share above 0 and up to 1, and cap the input's count that becomes 1, "
            f"such as 100. They are {fraction!r} and {cap!r}."
        )
    drawn: Step = Thin(fraction=fraction, fresh=train)
    target: list[Step] = [Clip(max=255), Scale(factor=1 / 255)]
    if published:
        drawn = Thin(fraction=fraction, resample=True) if fraction < 1 else Floor()
        target = [ScaleToLargest(cap=255)]
    low = Contacts(transform=[drawn, FillNonFinite(value=0), Clip(max=cap), Scale(factor=1 / cap)])
    own = {"balance": balance, "flip": train and not published and "keep_diagonal"}
    return _recipe(10_000, 40, target, {"low": low}, train) | own | changes


def peakachu(
    max_distance: int | str = "4Mb", *, train: bool = True, published: bool = False, **changes: Any
) -> dict[str, Any]:
    """Peakachu: (B, samples, 2w + 1, 2w + 1) from 0 to 1, with ``batch.columns["label"]``.

    The regions are `Around` some loops, which decides the resolution and w. A window that is
    under 10% non-zero is rejected. The rest are observed over expected, smoothed and scaled.

    Parameters
    ----------
    max_distance
        How far the expected is fitted so that it never rises. Peakachu goes to the farthest pixel
        that it reads.
    published
        Masked bins count as no contact. Otherwise the smoothing fills them from their neighbours.

    Notes
    -----
    The steps are checked against scipy and scikit-learn, on a yeast map. The published pipeline
    differs:

    - Its positive is the brightest pixel of a loop's rectangle, and ours the middle one.
    - Its negatives are non-zero pixels, half of them at long range. Ours are at their positive's
      distance, clear of all loops, and fresh in each epoch.
    - It also drops windows whose centre is on one of the first ``w + 1`` diagonals, or is at most a
      tenth of the upper left corner's mean.

    Examples
    --------
    >>> loops = [("chr1:2000k-2004k", "chr1:2100k-2104k")]
    >>> windows = hicserve.Around(loops, {"chr1": 16_000_000}, flank=20_000, resolution=4000)
    >>> recipe = hicserve.recipes.peakachu(train=False)
    >>> (batch,) = hicserve.Loader(client, "wildtype", windows, **recipe)
    >>> tuple(batch.matrices.flatten(1).shape), batch.columns["label"].tolist()
    ((2, 121), [1, 0])
    """
    ratios = ObservedOverExpected(ignore_diagonals=0, monotone=parse_bp(max_distance))
    zeros, image = [FillNonFinite(value=0)], [Smooth(sigma=1, mirror="edge"), MinMax()]
    steps = [ratios, *zeros, *image] if published else [ratios, *image, *zeros]
    return {"transform": steps, "derive": True, "min_nonzero": 0.1, "shuffle": train} | changes


def schicluster(
    max_distance: int | str = "1Mb", *, train: bool = True, published: bool = False, **changes: Any
) -> dict[str, Any]:
    """scHiCluster: one imputed cell an example, (B, 1, bins, diagonals) from diagonal 1 on.

    The region is one whole chromosome, past whose end the band is NaN. With `published`, the walk
    stops early, as scHiCluster's does. `Client.features` gives all chromosomes as one vector.

    Notes
    -----
    The steps are checked against scipy, on public cells. By default the walk is solved for its
    fixed point, where scHiCluster stops once a step changes it by under 0.01.

    Examples
    --------
    >>> recipe = hicserve.recipes.schicluster("640kb", resolution="64kb")
    >>> (batch,) = hicserve.Loader(client, ["wildtype", "replicate"], ["chr3"], **recipe)
    >>> tuple(batch.matrices.shape)
    (2, 1, 101, 10)
    """
    _need_counts("scHiCluster", changes)
    resolution = parse_bp(changes.get("resolution", 100_000))
    if not 0 < resolution <= parse_bp(max_distance):
        raise InvalidRequestError(
            f"max_distance is in base pairs: give one bin ({resolution:,}) or more."
        )
    band = Band(width=parse_bp(max_distance) // resolution, offset=1)
    steps = [_COUNTS, *presets.schicluster(published=published), band]
    window = {"resolution": resolution, "transform": steps, "derive": True, "balance": False}
    return window | {"mix": True, "shuffle": train} | changes


def _is_positive(number: Any) -> bool:
    return isinstance(number, numbers.Real) and 0 < float(number) < math.inf


def _need_counts(model: str, changes: dict[str, Any]) -> None:
    if changes.get("balance", False) is not False:
        raise InvalidRequestError(f"{model} needs raw counts. Leave balance out.")


def _touching(peaks: Any, size: int) -> Labels:
    def has_names(table: Any) -> bool:
        return is_table(table) and "name" in column_names(
            read_region_table(table, None, None, None)
        )

    named = all(map(has_names, peaks.values() if isinstance(peaks, Mapping) else [peaks]))
    return Labels(
        peaks, size, by="name" if named else None, transform=[Scale(factor=2 * size), Clip(max=1)]
    )


def _recipe(
    resolution: int, bins: int, steps: Sequence[Step], inputs: Any, train: bool
) -> dict[str, Any]:
    derive = "approximate" if resolution == _AKITA else True
    window = {"resolution": resolution, "bins": bins, "transform": steps, "derive": derive}
    return window | {"inputs": inputs, "shuffle": train, "flip": train}
