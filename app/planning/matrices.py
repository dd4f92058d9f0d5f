"""Checking a request whole, and working out its windows and size, before any pixel is read."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hicserve._genome.bins import Bins
from hicserve._genome.regions import Target
from hicserve._genome.units import format_bytes
from hicserve._wire.options import Options
from hicserve._wire.replies import Manifest, Reading
from hicserve._wire.requests import BatchRequest, MatrixRequest
from hicserve.app.dispatch.tasks import gather
from hicserve.app.planning.sources import (
    Coordinates,
    Source,
    check_aligned,
    coordinates,
    disagreements,
    locate,
    open_sources,
)
from hicserve.app.planning.step_inputs import write_recipe
from hicserve.app.service import Service
from hicserve.app.settings import Settings
from hicserve.errors import InvalidRequestError, LimitError, RegionError, ShapeError
from hicserve.transforms._shapes import Outline
from hicserve.workers.protocol.jobs import Recipe
from hicserve.workers.protocol.windows import Window


@dataclass
class Plan:
    """The windows of a result, in its order."""

    options: Options
    sources: dict[str, Source]
    leading: tuple[int, ...]  # the axes before those of one window
    dense: bool = True
    items: list[tuple[str, Window]] = field(default_factory=list)
    windows: list[Coordinates] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    item_shape: tuple[int, ...] = ()
    recipes: dict[str, Recipe] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.leading + self.item_shape

    @property
    def item_nbytes(self) -> int:
        return math.prod(self.item_shape) * np.dtype(self.options.dtype).itemsize

    @property
    def nbytes(self) -> int:
        return math.prod(self.leading) * self.item_nbytes

    async def prepare(self, service: Service) -> None:
        """Write the recipes. For observed over expected, this may scan a file."""
        steps = self.options.transform
        if not steps:
            self.recipes = {name: Recipe(source.view) for name, source in self.sources.items()}
            return
        windows: dict[str, list[Window]] = {name: [] for name in self.sources}
        for name, window in self.items:
            windows[name].append(window)
        recipes = await gather(
            write_recipe(service, source, steps, windows[name])
            for name, source in self.sources.items()
        )
        self.recipes = dict(zip(self.sources, recipes, strict=True))

    def manifest(self, service: Service) -> Manifest:
        readings, warnings = {}, list(self.warnings)
        for name, source in self.sources.items():
            view = source.view
            readings[name] = Reading(
                resolution=source.level.resolution,
                weight=view.weight,
                divisive_weights=None if view.weight is None else view.divisive,
                version=hashlib.blake2b(view.file.content.encode(), digest_size=6).hexdigest(),
            )
            notes = [service.notes.get(view.key)]
            if view.weight is None:
                notes.append(service.notes.get(f"{view.key}|raw {self.options.dtype}"))
            elif view.weight in source.level.empty_weights:
                notes.append(f"column {view.weight!r} is all NaN, and so is the result")
            warnings += [f"Sample {view.sample!r}: {note}." for note in notes if note]
        return Manifest.model_construct(
            shape=list(self.shape),
            dtype=self.options.dtype,
            samples=readings,
            windows=self.windows,
            warnings=warnings,
        )


class _Checks:
    """What each window must pass. The first sets the shape, so a size is refused at once."""

    def __init__(self, plan: Plan, settings: Settings, whole: bool) -> None:
        self._plan = plan
        self._settings = settings
        self._whole = whole or bool(plan.options.transform)
        self._passed: set[tuple[int, int, bool]] = set()
        self._first = ""

    def admit(self, label: str, window: Window) -> None:
        plan, settings = self._plan, self._settings
        if window.padded and (plan.options.dtype.startswith("int") or not plan.dense):
            raise InvalidRequestError(
                f"{label} needs padding with NaN, which takes a dense result with a float dtype."
            )
        kind = (window.height, window.width, window.on_diagonal)
        if kind in self._passed:
            return
        self._passed.add(kind)
        shape, most = Outline(kind[:2], kind[2]).after(plan.options.transform or [])
        if self._whole and most > settings.max_source_pixels:
            raise LimitError(
                f"{label} takes {most:,} pixels, over the limit of {settings.max_source_pixels:,} "
                "(--max-source-pixels). Ask for a smaller region or a coarser resolution."
            )
        if not plan.item_shape:
            plan.item_shape, self._first = shape, label
            if plan.dense and plan.nbytes > settings.max_result:
                raise LimitError(
                    f"The result, {plan.shape} in {plan.options.dtype}, would be "
                    f"{format_bytes(plan.nbytes)}; the limit is "
                    f"{format_bytes(settings.max_result)} (--max-result). Ask for fewer or "
                    "smaller regions, a coarser resolution, or a sparse matrix."
                )
        elif shape != plan.item_shape:
            raise ShapeError(
                f"{label} has the shape {shape}, but {self._first} has {plan.item_shape}. "
                "Set bins= for a fixed shape, or align the regions to the bins."
            )


def check_windows(plan: Plan, settings: Settings) -> None:
    """Check the windows of a plan that was laid out elsewhere."""
    checks = _Checks(plan, settings, whole=True)
    for index, (_, window) in enumerate(plan.items):
        checks.admit(f"features[{index}]", window)


def check_counts(settings: Settings, items: int, steps: int) -> None:
    if items > settings.max_items:
        raise LimitError(
            f"The request has {items:,} windows; the limit is {settings.max_items:,} "
            "(--max-items). Split it."
        )
    if steps > settings.max_steps:
        raise LimitError(
            f"The transform has {steps:,} steps; the limit is {settings.max_steps} (--max-steps)."
        )


async def plan_matrix(service: Service, request: MatrixRequest) -> Plan:
    check_counts(service.settings, 1, len(request.transform or []))
    sources = await open_sources(service.catalog, [request.sample], request)
    source = sources[request.sample]
    window = _locate(source, (request.region, request.region2), request, "")
    if request.strand == "-":
        window = window._replace(flip_rows=True, flip_columns=True)
    plan = Plan(request, sources, (), dense=request.format != "npz")
    whole = request.format in ("json", "png")
    _Checks(plan, service.settings, whole).admit("The window", window)
    plan.items, plan.windows = [(request.sample, window)], [coordinates(source.bins, window)]
    return plan


def count_items(request: BatchRequest) -> int:
    return len(request.items or ()) or len(request.samples or ()) * len(request.regions or ())


async def plan_batch(service: Service, request: BatchRequest) -> Plan:
    count = count_items(request)
    check_counts(service.settings, count, len(request.transform or []))
    names = request.samples or [item.sample for item in request.items or ()]
    sources = await open_sources(service.catalog, names, request)
    lay_out = _lay_out_items if request.items else _lay_out_grid
    return await service.compute(count, lambda: lay_out(request, sources, service.settings))


def _lay_out_items(request: BatchRequest, sources: dict[str, Source], settings: Settings) -> Plan:
    items = request.items or []
    plan = Plan(request, sources, (len(items),), warnings=disagreements(list(sources.values())))
    checks = _Checks(plan, settings, whole=False)
    for index, item in enumerate(items):
        source, label = sources[item.sample], f"items[{index}]"
        window = _locate(source, (item.region, item.region2), request, label)
        checks.admit(label, window)
        plan.items.append((item.sample, window))
        plan.windows.append(coordinates(source.bins, window))
    return plan


def _lay_out_grid(request: BatchRequest, sources: dict[str, Source], settings: Settings) -> Plan:
    names, targets = request.samples or [], request.regions or []
    by_sample = request.order == "samples"
    leading = (len(names), len(targets)) if by_sample else (len(targets), len(names))
    plan = Plan(request, sources, leading, warnings=disagreements(list(sources.values())))
    checks = _Checks(plan, settings, whole=False)
    first = sources[names[0]]
    located: dict[Bins, Sequence[Window]] = {}
    for source in sources.values():
        if source.bins in located:
            continue
        windows = []
        for index, target in enumerate(targets):
            label = f"regions[{index}]"
            windows.append(_locate(source, target, request, label))
            if source is not first:
                check_aligned(first, located[first.bins][index], source, windows[-1])
            checks.admit(label, windows[-1])
        located[source.bins] = windows
    columns = [(name, located[sources[name].bins]) for name in names]
    if by_sample:
        plan.items = [(name, window) for name, windows in columns for window in windows]
    else:
        plan.items = [(name, ws[index]) for index in range(len(targets)) for name, ws in columns]
    plan.windows = [coordinates(first.bins, window) for window in located[first.bins]]
    return plan


def _locate(source: Source, target: Target, options: Options, label: str) -> Window:
    try:
        return locate(source.bins, target, options.bins, options.edge == "pad")
    except RegionError as error:
        where = f"{label} in sample" if label else "Sample"
        raise type(error)(f"{where} {source.sample.name!r}: {error}") from None
