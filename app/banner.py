"""What a server prints once it is ready: its address, and requests that work."""

import contextlib
import logging
import shlex
from urllib.parse import urlencode

from hicserve.app.catalog.catalog import Catalog
from hicserve.app.catalog.listing import list_samples
from hicserve.app.settings import Settings
from hicserve.errors import HicserveError

logger = logging.getLogger("hicserve")

_EXAMPLE_BINS = 500


async def greet(settings: Settings, catalog: Catalog, url: str) -> None:
    if settings.log_json:
        logger.info("Serving at %s", url, extra={"facts": {"url": url}})
        return
    files = len(await catalog.entries())
    print(
        f"hicserve is serving {files:,} files at {url} with {settings.workers} workers.", flush=True
    )
    if not files:
        print("No .cool, .mcool, .scool or .hic file is there yet.", flush=True)
    with contextlib.suppress(HicserveError):
        print(await _examples(settings, catalog, url), flush=True)


async def _examples(settings: Settings, catalog: Catalog, url: str) -> str:
    page = await list_samples(catalog, 0, 5, "", brief=False)
    names = [sample.name for sample in page.samples if sample.readable]
    if not names:
        return ""
    sample = await catalog.sample(names[0])
    level = next(iter(sample.description.levels.values()))
    bins = await sample.bins(level)
    chrom, lo, hi = max(bins.by_chromosome(0, level.n_bins), key=lambda part: part[2] - part[1])
    lo += max(0, hi - lo - _EXAMPLE_BINS) // 2
    start, end = bins.span(chrom, lo, min(hi, lo + _EXAMPLE_BINS))
    region = f"{bins.chromosomes.names[chrom]}:{start}-{end}"
    options: dict[str, object] = {"resolution": level.resolution} if level.resolution else {}
    if "weight" not in level.weights:
        options["balance"] = False
    query = urlencode({"sample": sample.name, "region": region, **options}, safe=":/")
    keywords = "".join(f", {name}={value}" for name, value in options.items())
    header = ' -H "Authorization: Bearer $HICSERVE_TOKEN"' if settings.token else ""
    return (
        f"\nIn a browser:  {url}/\n\nFrom a shell:\n"
        f"  curl --fail{header} -o matrix.npy {shlex.quote(f'{url}/v1/matrix?{query}')}\n"
        f"\nFrom Python:\n  import hicserve\n  client = hicserve.Client({url!r})\n"
        f"  matrix = client.fetch({sample.name!r}, {region!r}{keywords})\n"
    )
