"""From samples to sources, each made once."""

from hicserve._memory.lru import Lru
from hicserve._wire.options import Options, source_key
from hicserve.app.catalog.samples import Sample, Source, load_bins
from hicserve.app.dispatch.tasks import gather
from hicserve.app.sources.deriving import Deriver, whole_counts_needed
from hicserve.errors import InvalidRequestError

_KEPT_DERIVED_BYTES = 1 << 30


class Sources:
    def __init__(self, deriver: Deriver) -> None:
        self._deriver = deriver
        self._derived: Lru[tuple[Sample, str], Source] = Lru(_KEPT_DERIVED_BYTES)

    async def of(self, samples: dict[str, Sample], options: Options) -> dict[str, Source]:
        if options.cis_only and not options.derive and options.balance is not False:
            raise InvalidRequestError("cis_only is for computed weights. Add derive=True.")
        key = source_key(options)
        if options.derive or any(sample.members for sample in samples.values()):
            return await self._derive(samples, options, key)
        if new := [sample for sample in samples.values() if key not in sample.sources]:
            levels = [sample.level(options.resolution) for sample in new]
            views = [one.view_for(level, options) for one, level in zip(new, levels, strict=True)]
            await load_bins(new, levels)
            made = map(Sample.source, new, levels, views)
            # Raw counts wait for no job, and a task costs as much as a source.
            weighted = any(view.weight for view in views)
            for source in await gather(made) if weighted else [await one for one in made]:
                source.sample.sources.setdefault(key, source)
        return {name: sample.sources[key] for name, sample in samples.items()}

    async def _derive(
        self, samples: dict[str, Sample], options: Options, key: str
    ) -> dict[str, Source]:
        async def make(sample: Sample) -> Source:
            source = await self._deriver.source(sample, options)
            nbytes = 8 * source.view.n_bins * bool(source.view.computed_weights)
            nbytes += 2000 * (1 + len(sample.members))
            return self._derived.put((sample, key), source, nbytes)

        found = {name: self._derived.get((sample, key)) for name, sample in samples.items()}
        if new := [name for name, source in found.items() if source is None]:
            found.update(zip(new, await gather(make(samples[name]) for name in new), strict=True))
        sources = {name: source for name, source in found.items() if source}
        for source in sources.values() if options.dtype.startswith("int") else ():
            if source.derived.get("approximate"):
                needs = f"dtype {options.dtype}"
                raise InvalidRequestError(whole_counts_needed(source.sample.name, needs))
        return sources
