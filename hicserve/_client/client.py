"""The client."""

import io
import json
import operator
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, overload
from urllib.parse import quote, urlencode

import numpy as np
from numpy.typing import NDArray

from hicserve import _summaries
from hicserve._client.arguments import Regions, Samples, as_names, as_window_queries
from hicserve._client.bands import FeatureReader
from hicserve._client.batches import fetch_grid, route_of
from hicserve._client.connections import Call, Endpoint
from hicserve._client.contents import chromosomes_of
from hicserve._client.grids import lazy_array
from hicserve._client.merged import Merged, definitions
from hicserve._client.server_process import ServerProcess
from hicserve._client.session import Connected, Result, Session
from hicserve._client.tensors import to_tensor
from hicserve._genome.regions import (
    Region,
    RegionLike,
    WindowQuery,
    as_region_query,
    as_window_query,
    window_to_json,
)
from hicserve._warnings import Notice, warn
from hicserve._wire import headers
from hicserve._wire.options import OptionArguments, name_dtype, options_to_json
from hicserve._wire.replies import SampleInfo
from hicserve.errors import HicserveError, InvalidRequestError, RegionError

if TYPE_CHECKING:
    import torch


class Client(Connected):
    """A connection to a hicserve server.

    A client can be shared between threads, used after a fork, and pickled. Its results are
    writable, and stay valid for as long as they are held.

    Parameters
    ----------
    url
        The server, or a proxy in front of several.
    token
        The bearer token. By default, ``HICSERVE_TOKEN`` if that is set.
    transport
        ``"shm"`` has workers write into shared memory, which needs the server on this Linux
        machine. ``"npy"`` streams over HTTP. ``"auto"`` shares memory where it can.
    timeout
        Seconds to wait for a server that sends nothing.
    retry_for
        Seconds to keep trying while the server is restarting or overloaded.
    ca_file
        Certificates to trust for HTTPS, in place of the system's.

    Notes
    -----
    ``"auto"`` streams results of under 256 kB, and further ones while the process holds 48 shared
    results or the server's ``--max-shared``. Shared results use no space in ``/dev/shm``. One stays
    shared with children that are forked while it is held, so copy it before one of them writes to
    it.

    The client gives up after 2 s on a server that it has never reached. Time spent suspended does
    not count, and proxy variables such as ``HTTP_PROXY`` are never used. A client and a server of
    different versions refuse each other.

    Examples
    --------
    >>> with hicserve.Client(client.url, client.token) as second:
    ...     second.fetch("wildtype", "chr3", resolution="64kb").shape
    (101, 101)
    """

    __slots__ = ("_server",)

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        token: str | None = None,
        transport: Literal["auto", "shm", "npy"] = "auto",
        *,
        timeout: float = 300.0,
        retry_for: float = 60.0,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        token = token or os.environ.get("HICSERVE_TOKEN") or None
        trusted = None if ca_file is None else os.path.abspath(ca_file)
        self._endpoint = Endpoint(
            str(url).rstrip("/"), token, transport, timeout, retry_for, trusted
        )
        self._server: ServerProcess | None = None
        self._current = Session(self._endpoint, reached=False)

    @property
    def url(self) -> str:
        return self._disclosed().url

    @property
    def token(self) -> str | None:
        return self._disclosed().token

    def samples(self) -> list[str]:
        """The names of all samples. Unreadable files are left out, with a warning.

        Examples
        --------
        >>> client.samples()
        ['cohesin_depleted', 'ctcf_depleted', 'replicate', 'wildtype']
        """
        listed = listing(self._session, "samples", brief=True)
        problems = [sample["problems"][0] for sample in listed if not sample["readable"]]
        if problems:
            more = f" (and {len(problems) - 1} more; see hicserve ls)" if problems[1:] else ""
            warn([Notice.UNREADABLE(problem=problems[0], more=more)])
        return [sample["name"] for sample in listed if sample["readable"]]

    def genomes(self) -> list[str]:
        """The names of all genomes. No file is opened; ``hicserve ls`` shows their problems.

        Examples
        --------
        >>> client.genomes()
        ['genome']
        """
        return [genome["name"] for genome in listing(self._session, "genomes", brief=True)]

    def tracks(self) -> list[str]:
        """The names of all bigWig tracks. As for `genomes`, no file is opened.

        Examples
        --------
        >>> "ctcf" in client.tracks()
        True
        """
        return [track["name"] for track in listing(self._session, "tracks", brief=True)]

    def chromsizes(self, genome: str) -> dict[str, int]:
        """A genome's lengths, for a sampler without a map. A sample's are in its `info`.

        Examples
        --------
        >>> client.chromsizes("genome")["chr3"]
        6401234
        """
        return chromosomes_of(self._session, "genome", [genome])[genome].sizes

    def table(self) -> Any:
        """A DataFrame with a row for each readable sample, indexed by name.

        Its columns are format, assembly, resolutions, weights, and those of the sample sheet,
        which replace any of the same name.

        Examples
        --------
        >>> client.table().loc["wildtype", "resolutions"]
        [4000, 16000, 64000]
        """
        import pandas as pd

        own = ["format", "assembly", "resolutions", "weights"]
        listed = listing(self._session, "samples", brief=False)
        samples = [sample for sample in listed if sample["readable"]]
        rows = [{name: sample[name] for name in own} | sample["metadata"] for sample in samples]
        names = pd.Index([sample["name"] for sample in samples], name="name")
        return pd.DataFrame(rows, names, None if rows else own)

    def info(self, sample: str) -> SampleInfo:
        """A sample's resolutions, chromosomes, weights, fields and total count.

        Examples
        --------
        >>> client.info("wildtype").resolutions
        [4000, 16000, 64000]
        """
        (name,) = as_names([sample])
        if isinstance(name, Merged):
            body = json.dumps({"sample": name} | definitions([name])).encode()
            return SampleInfo(**self._session.json(Call("/v1/sample", body)))
        path = "/v1/samples/" + quote(name, safe="", errors="replace")
        return SampleInfo(**self._session.json(Call(path)))

    @overload
    def fetch(
        self,
        sample: str,
        region: RegionLike,
        region2: RegionLike | None = None,
        *,
        as_tensor: Literal[False] = False,
        sparse: Literal[False] = False,
        **options: Unpack[OptionArguments],
    ) -> NDArray[Any]: ...

    @overload
    def fetch(
        self,
        sample: str,
        region: RegionLike,
        region2: RegionLike | None = None,
        *,
        as_tensor: Literal[True],
        **options: Unpack[OptionArguments],
    ) -> "torch.Tensor": ...

    @overload
    def fetch(
        self,
        sample: str,
        region: RegionLike,
        region2: RegionLike | None = None,
        *,
        as_tensor: bool = False,
        sparse: bool = False,
        **options: Unpack[OptionArguments],
    ) -> Any: ...

    def fetch(
        self,
        sample: str,
        region: RegionLike,
        region2: RegionLike | None = None,
        *,
        as_tensor: bool = False,
        sparse: bool = False,
        **options: Unpack[OptionArguments],
    ) -> Any:
        """One window of one sample.

        Parameters
        ----------
        region, region2
            The rows, and the columns if they differ: ``"chr1"``, ``"chr1:1M-3M"``,
            ``("chr1", start, end)`` or a `Region`. They are 0-based and half-open.
        as_tensor
            Return a ``torch.Tensor``.
        sparse
            Return a ``scipy.sparse.coo_matrix`` of the stored pixels.
        **options
            resolution, balance, divisive_weights, field, dtype, bins, edge, transform, derive
            and cis_only.

        Returns
        -------
        ndarray of shape (H, W), or of the transform's shape

        Examples
        --------
        >>> client.fetch("wildtype", "chr1:2M-4M", "chr2:0-1M", resolution=4000).shape
        (500, 250)
        """
        query = (
            as_window_query(region)
            if region2 is None
            else (as_region_query(region), as_region_query(region2))
        )
        settings = options_to_json(options)
        if sparse:
            if as_tensor:
                raise InvalidRequestError("Choose sparse or as_tensor, not both.")
            import scipy.sparse

            data = encoded_window(self._session, sample, query, settings | {"format": "npz"})
            return scipy.sparse.load_npz(io.BytesIO(data))
        result = fetch_grid(self._session, as_names([sample]), [query], settings)
        return _unwrap(Result(result.manifest, result.data[0, 0]), as_tensor)

    @overload
    def fetch_batch(
        self,
        samples: Samples,
        regions: Regions,
        *,
        as_tensor: Literal[False] = False,
        **options: Unpack[OptionArguments],
    ) -> NDArray[Any]: ...

    @overload
    def fetch_batch(
        self,
        samples: Samples,
        regions: Regions,
        *,
        as_tensor: Literal[True],
        **options: Unpack[OptionArguments],
    ) -> "torch.Tensor": ...

    def fetch_batch(
        self,
        samples: Samples,
        regions: Regions,
        *,
        as_tensor: bool = False,
        **options: Unpack[OptionArguments],
    ) -> Any:
        """Every region of every sample, in one request. A region may be a (rows, columns) pair.

        Returns
        -------
        ndarray or Tensor of shape (samples, regions, H, W)

        Examples
        --------
        >>> regions = ["chr1:0-2M", "chr1:2M-4M", "chr2:0-2M"]
        >>> client.fetch_batch(["wildtype", "replicate"], regions, resolution=4000).shape
        (2, 3, 500, 500)
        """
        names, queries = as_names(samples), as_window_queries(regions)
        return _unwrap(
            fetch_grid(self._session, names, queries, options_to_json(options)), as_tensor
        )

    def fetch_items(
        self,
        items: Iterable[tuple[str, RegionLike]],
        *,
        as_tensor: bool = False,
        **options: Unpack[OptionArguments],
    ) -> Any:
        """One window for each (sample, region), in one request. A region may be a pair.

        Returns
        -------
        ndarray or Tensor of shape (items, H, W)

        Examples
        --------
        >>> items = [("wildtype", "chr1:0-2M"), ("replicate", "chr2:1M-3M")]
        >>> client.fetch_items(items, resolution=4000).shape
        (2, 500, 500)
        """
        listed = list(items)
        if not all(isinstance(item, list | tuple) and len(item) == 2 for item in listed):
            raise InvalidRequestError("items is a list of (sample, region).")
        names = as_names([sample for sample, _ in listed])
        queries = as_window_queries([region for _, region in listed])
        settings = options_to_json(options)
        return _unwrap(
            fetch_grid(self._session, names, queries, settings, as_items=True), as_tensor
        )

    def fetch_sequence(
        self, genome: str, region: RegionLike, *, edge: Literal["error", "pad"] = "error"
    ) -> str:
        """A region's bases in upper case; on "-", the reverse complement. Padding is N.

        Examples
        --------
        >>> len(client.fetch_sequence("genome", "chr1:2M-2.001M"))
        1000
        """
        asked = {"genome": genome, "edge": edge, "format": "npy"}
        return str(self._one_region("sequence", region, asked).tobytes().decode())

    def fetch_track(
        self,
        track: str,
        region: RegionLike,
        *,
        resolution: int | str = 1,
        stat: Literal["mean", "max"] = "mean",
        missing: float = 0.0,
        edge: Literal["error", "pad"] = "error",
        dtype: Any = "float32",
        as_tensor: bool = False,
    ) -> Any:
        """The exact `stat` of each `resolution` bases from the region's start; on "-", reversed.

        Gaps count as `missing`; with NaN they are left out of the mean. A last bin that passes the
        region's end is read whole, as far as the chromosome goes. Bins beyond it are `missing`.

        Examples
        --------
        >>> client.fetch_track("ctcf", "chr1:2M-4M", resolution=100).shape
        (20000,)
        """
        asked = {"track": track, "resolution": resolution, "missing": missing, "edge": edge}
        values = self._one_region(
            "track", region, asked | {"dtype": name_dtype(dtype), "stat": stat}
        )
        return to_tensor(values) if as_tensor else values

    def pileup(
        self,
        sample: str,
        features: Regions,
        flank: int | str = 100_000,
        *,
        by_strand: bool = True,
        over_expected: bool = False,
        stack: bool = False,
        **options: Unpack[OptionArguments],
    ) -> NDArray[Any]:
        """The mean of the windows around many features. NaN is left out.

        Parameters
        ----------
        features
            Regions (on the diagonal) or pairs of regions (such as loops).
        flank
            Base pairs on each side of the bin that holds a feature's midpoint.
        by_strand
            Reverse the axes of features on the "-" strand.
        over_expected
            Divide each window by its chromosome's expected first.
        stack
            Give the windows themselves, (features, n, n). Those of skipped features are NaN.
        **options
            As for `fetch`. Windows that pass a chromosome's end are skipped with a warning,
            unless `edge` is given.

        Returns
        -------
        ndarray of shape (n, n), where n is ``2 * (flank // resolution) + 1``

        Notes
        -----
        A ``transform`` runs on each window before the mean, and `over_expected` goes before its
        steps, but after a leading `Thin`. Features on a chromosome or at bins that the sample lacks
        are skipped with a warning. They are an error with ``edge="error"``, or if none is left.
        Pairs may be written in either order: their windows are all put above the diagonal, unless
        all lie below it.

        Examples
        --------
        >>> loops = [("chr1:2000k-2004k", "chr1:2400k-2404k")]
        >>> client.pileup("wildtype", loops, flank="40kb", resolution=4000).shape
        (21, 21)
        """
        body = {
            "sample": sample,
            "features": [
                window_to_json(query) for query in as_window_queries(features, points=True)
            ],
            "flank": str(flank),
            "by_strand": by_strand,
            "over_expected": over_expected,
            **({"stack": True} if stack else {}),
            **options_to_json({**options, "edge": "error"}),  # the server checks a pile-up's edge
            "edge": options.get("edge", "skip"),
            **definitions([sample]),
        }
        result = self._session.array(Call("/v1/pileup", json.dumps(body).encode()), None)
        mean: NDArray[Any] = _unwrap(result, False)
        return mean

    def masked_regions(
        self,
        samples: Samples,
        *,
        resolution: int | str | None = None,
        weight: str = "weight",
        derive: bool | Literal["approximate"] = False,
        cis_only: bool = False,
    ) -> list[Region]:
        """Each sample's runs of bins without a usable weight, for a sampler's ``masked=``.

        Examples
        --------
        >>> first = client.masked_regions("wildtype", resolution=4000)[0]
        >>> bool(np.isnan(client.fetch("wildtype", first, resolution=4000)).all())
        True
        """
        regions: list[Region] = []
        settings = options_to_json(
            {"resolution": resolution, "derive": derive, "cis_only": cis_only}
        )
        for name in as_names(samples):
            reply = self._session.json(_about(name, "/v1/masked", settings | {"weight": weight}))
            regions += (Region(*run) for run in reply["regions"])
        return regions

    def expected(
        self,
        sample: str,
        *,
        resolution: int | str | None = None,
        balance: bool | str | Sequence[str] = True,
        divisive_weights: bool | None = None,
        derive: bool | Literal["approximate"] = False,
        cis_only: bool = False,
        ignore_diagonals: int = 2,
        smooth: bool = True,
    ) -> Any:
        """The mean contact at each distance on each chromosome, as ``cooltools.expected_cis``.

        Returns
        -------
        DataFrame with cooltools' columns. ``balanced.avg`` is the plain mean, and
        ``contact_frequency`` repeats the last column, which is smoothed unless `smooth` is False.

        Examples
        --------
        >>> client.expected("wildtype", resolution="64kb")["dist_bp"][:3].tolist()
        [0, 64000, 128000]
        """
        (name,) = as_names([sample])
        options = {"resolution": resolution, "balance": balance, "derive": derive}
        options |= {"divisive_weights": divisive_weights, "cis_only": cis_only}
        own = {"ignore_diagonals": operator.index(ignore_diagonals), "smooth": bool(smooth)}
        return expected_table(self._session, name, options_to_json(options) | own)

    def features(
        self,
        samples: Samples,
        max_distance: int | str = "1Mb",
        *,
        chromosomes: Iterable[str] | None = None,
        progress: bool = False,
        **options: Unpack[OptionArguments],
    ) -> Any:
        """A vector for each sample, such as a cell: the first diagonals of its chromosomes.

        Parameters
        ----------
        max_distance
            In base pairs. The pixels from one bin up to this far apart are taken, row by row.
        chromosomes
            By default, all that the first sample has.
        **options
            As for `fetch`, but `balance` is False by default. ``transform="schicluster"`` imputes.

        Returns
        -------
        DataFrame of samples by features, which are named ``chrom:start1:start2``

        Notes
        -----
        A cell without contacts is all zeros, and cells on different bins are refused. A transform
        runs on each whole chromosome, and must keep its bins.

        Examples
        --------
        >>> table = client.features(["wildtype", "replicate"], "128kb", resolution="64kb")
        >>> table.shape[0], table.columns[:3].tolist()
        (2, ['chr1:0:64000', 'chr1:0:128000', 'chr1:64000:128000'])
        """
        reader = FeatureReader(self._session, max_distance, dict(options))
        return reader.table(as_names(samples), _listed(chromosomes), progress)

    def scc(
        self,
        a: str,
        b: str,
        max_distance: int | str = "5Mb",
        *,
        smooth: int = 1,
        chromosomes: Iterable[str] | None = None,
        **options: Unpack[OptionArguments],
    ) -> Any:
        """HiCRep's SCC of two samples, as `metrics.scc` of each chromosome's band.

        `smooth` counts bins, and `max_distance` base pairs. The rest is as for `features`.

        Returns
        -------
        Series by chromosome. One without contacts has NaN, and one of a single bin is left out.

        Examples
        --------
        >>> bool(client.scc("wildtype", "replicate", "1Mb", resolution="64kb").mean() > 0.9)
        True
        """
        reader = FeatureReader(self._session, max_distance, {"dtype": "float64", **options})
        return reader.scc(as_names([a, b]), _listed(chromosomes), smooth)

    def to_dask(
        self, samples: Samples, regions: Regions, **options: Unpack[OptionArguments]
    ) -> Any:
        """A lazy Dask array, (regions, samples, H, W). Dask's workers must reach `url`.

        Notes
        -----
        Each block is one request from a worker, which needs hicserve installed. The tasks carry the
        token, and a launched server is reachable only from its own machine. Once a file is
        rewritten, replaced or given other permissions, its blocks raise `ExportError`: call
        `to_dask` again. Only on a replica that joined later is a file known by no more than its
        size, time and group.

        Examples
        --------
        >>> client.to_dask("wildtype", ["chr1:0-2M", "chr2:0-2M"], resolution=4000).shape
        (2, 1, 500, 500)
        """
        return lazy_array(
            self, as_names(samples), as_window_queries(regions), options_to_json(options)
        )

    def close(self) -> None:
        """Close the connections, and stop the server if this process launched it."""
        self._session.close()
        if self._server is not None:
            self._server.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    _construct = __init__

    def _arguments(self) -> dict[str, Any]:
        return vars(self._disclosed())

    def _progress(self) -> dict[str, Any]:
        return {"reached": self._current.connections.reached}

    def _restore(self, **progress: Any) -> None:
        self._current.connections.reached = progress["reached"]

    def __repr__(self) -> str:
        return f"hicserve.Client({self._endpoint.url!r}, transport={self._endpoint.transport!r})"

    def _repr_html_(self) -> str:
        url, token = self._endpoint.url, self._endpoint.token
        facts = {"url": url, "transport": self._endpoint.transport}
        try:
            with Client(url, token, timeout=2, retry_for=0) as brief:
                page = brief._session.json(Call("/v1/samples?brief=true&limit=9"))
            facts["samples"] = _summaries.some([sample["name"] for sample in page["samples"]])
        except HicserveError as error:
            facts["status"] = str(error)
        return _summaries.as_html("hicserve client", facts)

    def _disclosed(self) -> Endpoint:
        """The endpoint, for others. A launched server must from now on outlive this object."""
        if self._server is not None:
            self._server.disclosed = True
        return self._endpoint

    def _one_region(self, route: str, region: RegionLike, asked: dict[str, Any]) -> Any:
        query = as_region_query(region)
        asked = asked | {"region": query, "strand": getattr(query, "strand", "+")}
        call = Call(
            f"/v1/{route}?{urlencode(asked, errors='replace')}",
            None,
            {headers.ROUTE: route_of(query)},
        )
        return _unwrap(self._session.array(call, None), False)


def own_server(client: Client, server: ServerProcess) -> None:
    """Have the client stop the server when it closes, and not wait for it once it has died."""
    client._server = server
    client._session.may_return = server.is_running
    client._session.connections.reached = True


def listing(session: Session, kind: str, brief: bool) -> list[dict[str, Any]]:
    """All rows. Only the samples come in pages."""
    if kind != "samples":
        return list(session.json(Call(f"/v1/{kind}?{brief=}")))
    rows, offset, limit = [], 0, 10_000 if brief else 1000
    while offset is not None:
        page = session.json(Call(f"/v1/samples?{brief=}&{limit=}&{offset=}"))
        rows += page["samples"]
        offset = page["next_offset"]
    return rows


def expected_table(session: Session, sample: str, settings: dict[str, Any]) -> Any:
    import pandas as pd

    call = _about(sample, "/v1/expected", settings | {"format": "npy"})
    return pd.DataFrame(np.load(io.BytesIO(_unwrap(session.encoded(call), False))))


def tables_of(session: Session, sample: str, settings: dict[str, Any]) -> Result:
    return session.encoded(_about(sample, "/v1/tables", settings))


def encoded_window(
    session: Session, sample: str, query: WindowQuery, settings: dict[str, Any]
) -> Any:
    """The bytes of one window in a format other than npy."""
    rows, columns = query
    strands = {getattr(side, "strand", "+") for side in (rows, columns or rows)}
    if len(strands) > 1:
        raise RegionError(
            "A sparse window, JSON or a picture needs rows and columns on the same strand. Fetch "
            "it as a dense array."
        )
    given = {"region": str(rows), "region2": columns and str(columns), "strand": strands.pop()}
    call = _about(sample, "/v1/matrix", given | settings)
    call.headers[headers.ROUTE] = route_of(rows)
    return _unwrap(session.encoded(call), False)


def _about(sample: str, path: str, fields: dict[str, Any]) -> Call:
    """A GET about one sample, or a POST if it has members, which may be thousands."""
    given = {"sample": sample} | fields | definitions([sample])
    given = {name: value for name, value in given.items() if value is not None}
    if "merged" in given:
        return Call(path, json.dumps(given).encode())
    query = {k: json.dumps(v) if isinstance(v, list) else v for k, v in given.items()}
    return Call(f"{path}?{urlencode(query)}")


def _listed(names: Iterable[str] | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(map(str, names))


def _unwrap(result: Result, as_tensor: bool) -> Any:
    warn(result.manifest["warnings"])
    return to_tensor(result.data) if as_tensor else result.data
