"""The command line."""

import functools
import io
import json
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from pydantic import TypeAdapter, ValidationError

from hicserve._cli import exports, tables
from hicserve._cli.cooler_export import export_cooler
from hicserve._cli.flags import flags_from, given, with_flags
from hicserve._cli.record_exports import export_record
from hicserve._client.arguments import as_window_queries
from hicserve._client.client import Client, encoded_window, expected_table, listing
from hicserve._client.launch import launch
from hicserve._client.session import session_of
from hicserve._genome.units import format_bytes
from hicserve._messages import choices, printable, printable_traceback, quote
from hicserve._store import KINDS, Store, default_folder
from hicserve._tables.names import parse_columns
from hicserve._tables.read import read_regions
from hicserve._validation import explain
from hicserve._version import __version__
from hicserve._wire.inputs import DNA, AnyInput, Input, any_random
from hicserve._wire.options import Chooses, Options, options_that_choose, options_to_json
from hicserve._wire.requests import ExpectedRequest
from hicserve.app.settings import Settings, load_settings
from hicserve.errors import HicserveError, InvalidRequestError, UnreadableFileError
from hicserve.workers.protocol.formats import kind_by_name

cli = typer.Typer(
    help="Hi-C contact matrices by region, straight from the original files.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Source = Annotated[str, typer.Argument(help="A server's URL, or a path to serve privately.")]
Token = Annotated[str | None, typer.Option(help="The server's token. Default: HICSERVE_TOKEN.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]
Sizes = Annotated[str | None, typer.Option(help=Settings.model_fields["chromsizes"].description)]
Quality = Annotated[int | None, typer.Option(help=Settings.model_fields["min_mapq"].description)]
Raw = Annotated[bool, typer.Option("--no-balance", help="The same as --balance false.")]


def run() -> None:
    _hide_token()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may lack a name's letters
    warnings.formatwarning = lambda message, *_, **__: _line("warning", message) + "\n"
    try:
        cli(prog_name="hicserve")
    except (HicserveError, OSError) as error:
        sys.exit(_line("error", error))
    except Exception as error:
        sys.exit(printable_traceback(error))


def _line(kind: str, message: object) -> str:
    return f"{kind}: {printable(with_flags(str(message)))}"


def _hide_token() -> None:
    """Start again with the token in the environment, where other users' ps cannot see it."""
    arguments = sys.argv[1:]
    for index, argument in enumerate(arguments):
        flag, equals, value = argument.partition("=")
        if flag == "--token" and os.name == "posix" and (equals or arguments[index + 1 :]):
            os.environ["HICSERVE_TOKEN"] = value if equals else arguments.pop(index + 1)
            if not os.environ["HICSERVE_TOKEN"]:
                sys.exit("error: --token is empty. Give a token, or leave the flag out.")
            del arguments[index]
            os.execv(sys.executable, [sys.executable, "-P", "-m", "hicserve", *arguments])


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@cli.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@cli.command()
@flags_from(Settings, skip=["paths"])
def serve(
    paths: Annotated[
        list[str] | None, typer.Argument(help=Settings.model_fields["paths"].description)
    ] = None,
    **flags: Any,
) -> None:
    """Serve contact maps. Each flag is also a variable: --cache-size is HICSERVE_CACHE_SIZE."""
    from hicserve.app import server
    from hicserve.app.banner import greet

    settings = load_settings(given({"paths": paths or None, **flags}))
    server.serve(settings, functools.partial(greet, settings))
    sys.stdout.flush()
    os._exit(0)  # a thread may be stuck on storage that does not answer


@cli.command()
def ls(
    source: Source,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    kind: Annotated[
        str | None,
        typer.Option(help="Only samples, genomes or tracks. For --json, samples by default."),
    ] = None,
    chromsizes: Sizes = None,
    min_mapq: Quality = None,
    token: Token = None,
) -> None:
    """List samples, genomes and tracks, with what each holds and its problems."""
    if kind not in (None, *tables.COLUMNS):
        raise InvalidRequestError(f"--kind cannot be {quote(kind)}. {choices(tables.COLUMNS)}")
    with _connect(source, token, chromsizes, min_mapq) as client:
        kinds = [kind or "samples"] if kind or as_json else list(tables.COLUMNS)
        listed = {name: listing(session_of(client), name, brief=False) for name in kinds}
    if as_json:
        print(json.dumps(listed[kind or "samples"], indent=2))
        return
    show = tables.print_fitted if sys.stdout.isatty() else tables.print_lines
    shown = [name for name, rows in listed.items() if rows] or [kind or "samples"]
    for name in shown:
        if name != shown[0]:
            print()
        show(name, listed[name])


@cli.command()
@flags_from(Options)
def fetch(
    source: Source,
    sample: str,
    region: str,
    out: Annotated[Path, typer.Option(help="A file ending in .npy, .npz (sparse), .tsv or .png.")],
    region2: Annotated[str | None, typer.Argument()] = None,
    scale: Annotated[str | None, typer.Option(help="For a png: log, linear or diverging.")] = None,
    vmin: Annotated[float | None, typer.Option(help="For a png: the scale's low end.")] = None,
    vmax: Annotated[float | None, typer.Option(help="For a png: the scale's high end.")] = None,
    raw: Raw = False,
    force: Force = False,
    chromsizes: Sizes = None,
    min_mapq: Quality = None,
    token: Token = None,
    **flags: Any,
) -> None:
    """Write one matrix to a file."""
    options = _options(flags, raw)
    exports.check_output(out, (".npy", ".npz", ".tsv", ".png"), force)
    colours = given({"scale": scale, "vmin": vmin, "vmax": vmax})
    with (
        _connect(source, token, chromsizes, min_mapq) as client,
        exports.whole_file(out, force) as file,
    ):
        if out.suffix in (".npz", ".png"):
            settings = options | colours | {"format": out.suffix[1:]}
            file.write(encoded_window(session_of(client), sample, (region, region2), settings))
        elif out.suffix == ".npy":
            np.save(file, client.fetch(sample, region, region2, **options))
        else:
            np.savetxt(file, client.fetch(sample, region, region2, **options), "%s", "\t")


@cli.command()
@flags_from(Options)
def export(
    source: Source,
    out: Annotated[Path, typer.Option(help="A file ending in .npy, or a folder ending in .zarr.")],
    regions: Annotated[Path | None, typer.Option(help="A BED, BEDPE or CSV file.")] = None,
    record: Annotated[Path | None, typer.Option(help="Or a loader's record, as JSON.")] = None,
    epoch: Annotated[
        int | None, typer.Option(help="Which of a record's epochs. Default: 0.")
    ] = None,
    samples: Annotated[str | None, typer.Option(help="Names, with commas. Default: all.")] = None,
    split: Annotated[str | None, typer.Option(help="Only the regions with this label.")] = None,
    columns: Annotated[
        str | None,
        typer.Option(help="Like chrom=seq,start=from,end=to, or in order, like ,chrom,start,end."),
    ] = None,
    one_based: Annotated[
        bool | None, typer.Option("--one-based/--zero-based", help="How the starts count.")
    ] = None,
    genome: Annotated[str | None, typer.Option(help="Add this genome's DNA, as codes.")] = None,
    inputs: Annotated[
        str | None, typer.Option(help='Add inputs, as JSON: {"marks": {"input": "tracks", ...}}.')
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="Fetch on this Dask cluster.")] = None,
    raw: Raw = False,
    force: Force = False,
    chromsizes: Sizes = None,
    min_mapq: Quality = None,
    token: Token = None,
    **flags: Any,
) -> None:
    """Write (regions, samples, H, W) to an array. Run it again to resume a Zarr export."""
    options = _options(flags, raw)
    if record is not None:
        others = (regions, samples, split, columns, one_based, genome, inputs, scheduler)
        if options or any(other is not None for other in others):
            raise InvalidRequestError("--record decides the examples. Give only --epoch beside it.")
        exports.check_output(out, (".npy", ".zarr"), force)
        with _connect(source, token, chromsizes, min_mapq) as client:
            return export_record(client, record, epoch or 0, out, force)
    if regions is None or epoch is not None:
        raise InvalidRequestError("Give --regions, or --record with any --epoch.")
    wanted = _parse_inputs(inputs or "{}", genome)
    if genome or inputs:
        options["inputs"] = {name: each.resolved().to_json() for name, each in wanted.items()}
    steps = Options(transform=options.get("transform")).transform
    if any_random(steps or [], wanted.values()):
        raise InvalidRequestError(
            "An export takes no shift, and no fresh or ranged thin. Use a Loader for those."
        )
    exports.check_output(out, (".npy", ".zarr"), force)
    queries = as_window_queries(
        read_regions(regions, split, columns=parse_columns(columns), one_based=one_based)
    )
    with _connect(source, token, chromsizes, min_mapq) as client:
        names = [name.strip() for name in samples.split(",")] if samples else None
        names = names or list(options.get("merged", ())) or _all_samples(client)
        return exports.export_grid(client, names, queries, options, out, scheduler, force)


@cli.command()
@flags_from(Options, skip=options_that_choose(Chooses.WINDOW))
def cool(
    source: Source,
    sample: str,
    out: Annotated[Path, typer.Option(help="A file ending in .cool or .mcool.")],
    resolutions: Annotated[
        str | None, typer.Option(help="An .mcool's levels, with commas.")
    ] = None,
    raw: Raw = False,
    force: Force = False,
    chromsizes: Sizes = None,
    min_mapq: Quality = None,
    token: Token = None,
    **flags: Any,
) -> None:
    """Export a whole sample as a cooler, with its weights. Here --derive is true by default."""
    options = _options({**flags, "derive": flags["derive"] or True}, raw)
    exports.check_output(out, (".cool", ".mcool"), force)
    levels = resolutions.split(",") if resolutions else []
    with _connect(source, token, chromsizes, min_mapq) as client:
        export_cooler(client, sample, levels, options, out, force)


@cli.command()
@flags_from(ExpectedRequest, skip=["sample", "format"])
def expected(
    source: Source,
    sample: str,
    out: Annotated[Path, typer.Option(help="A file ending in .tsv.")],
    raw: Raw = False,
    force: Force = False,
    chromsizes: Sizes = None,
    min_mapq: Quality = None,
    token: Token = None,
    **flags: Any,
) -> None:
    """Write the mean contact at each distance, as cooltools expected-cis does."""
    own = given({name: flags.pop(name) for name in ("ignore_diagonals", "smooth")})
    options = _options(flags, raw)
    exports.check_output(out, (".tsv",), force)
    with _connect(source, token, chromsizes, min_mapq) as client:
        table = expected_table(session_of(client), sample, options | own)
    with exports.whole_file(out, force) as file:
        table.to_csv(file, sep="\t", index=False, na_rep="nan")


@cli.command()
def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete all that it holds.")] = False,
    cache_dir: Annotated[
        Path | None,
        typer.Option(envvar="HICSERVE_CACHE_DIR", help="Default: the user's cache folder."),
    ] = None,
) -> None:
    """Show what the store on disk holds, or clear it. Running servers are not harmed."""
    store = Store(cache_dir.expanduser() if cache_dir else default_folder(), 0)
    if clear:
        store.clear()
    entries = list(store.entries())
    print(printable(str(store.folder)))
    for kind in KINDS:
        sizes = [entry.nbytes for entry in entries if entry.kind == kind]
        print(f"  {kind:<9}{len(sizes):>9,} entries {format_bytes(sum(sizes)):>11}")
    if clear and entries:
        raise InvalidRequestError("Some entries remain. Check the folder's permissions.")


def _parse_inputs(text: str, genome: str | None) -> dict[str, Input]:
    try:
        inputs = TypeAdapter(dict[str, AnyInput]).validate_json(text)
    except ValidationError as failure:
        raise InvalidRequestError(f"--inputs: {explain(failure, dict[str, AnyInput])}") from None
    if genome is not None:
        if "dna" in inputs:
            raise InvalidRequestError("--genome adds the input 'dna'. Rename the one in --inputs.")
        inputs["dna"] = DNA(genome, one_hot=False)
    return inputs


def _all_samples(client: Client) -> list[str]:
    """None may be left out: the others would move along the array's axis of samples."""
    rows = listing(session_of(client), "samples", brief=True)
    if problems := [row["problems"][0] for row in rows if not row["readable"]]:
        raise UnreadableFileError(
            f"{len(problems):,} of {len(rows):,} samples cannot be read. Mend them, or name the "
            f"others in --samples. {problems[0]}"
        )
    return [row["name"] for row in rows]


def _options(flags: dict[str, Any], raw: bool) -> dict[str, Any]:
    return options_to_json(given(flags) | ({"balance": False} if raw else {}))


def _connect(
    source: str, token: str | None, chromsizes: str | None, min_mapq: int | None
) -> Client:
    for_lists = given({"chromsizes": chromsizes, "min_mapq": min_mapq})
    is_file = "?" in source or "::/" in source or kind_by_name(source)
    if source.startswith(("http://", "https://")) and not is_file:
        if for_lists:
            raise InvalidRequestError("Give --chromsizes and --min-mapq to that server's serve.")
        return Client(source, token)
    return launch(source, **for_lists)
