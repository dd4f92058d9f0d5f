"""The public surface, as a flat table of facts. An addition adds facts and changes none."""

import collections.abc
import inspect
import json
import re

import pydantic
from prometheus_client.parser import text_string_to_metric_families

import hicserve
from tests.servers import request, script

_PROTOCOLS = {"__enter__", "__exit__", "__getitem__", "__getitems__", "__iter__", "__len__"}
_FOREIGN_BASES = (tuple, collections.abc.Sequence, pydantic.BaseModel)

# Each command line in one process, which spares an interpreter's start for each.
_COMMANDS = """
    import contextlib, io, json, os, runpy, sys
    outputs = []
    for arguments, variables in json.loads(sys.argv[1]):
        os.environ.update(variables)
        sys.argv = ["hicserve", *arguments]
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
            try:
                runpy.run_module("hicserve", run_name="__main__")
            except SystemExit as end:
                print(end.code or "")
        outputs.append(out.getvalue())
        for name in variables:
            del os.environ[name]
    print(json.dumps(outputs))
"""


def python():
    modules = (hicserve, hicserve.errors, hicserve.transforms)
    public = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in modules
        for name in getattr(module, "__all__", None) or dir(module)
        if name == "__version__" or not name.startswith("_")
    }
    classes = {value for value in public.values() if isinstance(value, type)}
    facts = {f"preset {name}": True for name in hicserve.transforms.PRESETS}
    for name, value in public.items():
        facts[name] = True
        if isinstance(value, type):
            facts.update(_class(name, value, classes))
        elif callable(value):
            facts.update(_parameters(name, value))
    return facts


def _class(name, kind, public):
    builtins = [base for base in kind.__mro__[:-1] if base.__module__ == "builtins"]
    for base in (*public, *builtins, *_FOREIGN_BASES):
        if base is not kind and issubclass(kind, base):
            yield f"{name} is a {base.__name__}", True
    if issubclass(kind, hicserve.HicserveError):
        yield f"{name}.code", kind.code
        yield f"{name}.status", kind.status
    if issubclass(kind, Exception):
        return
    yield from _parameters(name, kind)
    for member in dir(kind):
        wanted = member in _PROTOCOLS or not member.startswith("_")
        foreign = (*_FOREIGN_BASES, str)
        inherited = any(hasattr(b, member) for b in foreign if issubclass(kind, b))
        if wanted and not inherited:
            yield f"{name}.{member}", True
            if callable(value := getattr(kind, member)) and member not in _PROTOCOLS:
                yield from _parameters(f"{name}.{member}", value)


def _parameters(name, function):
    required = []
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{name}({parameter.kind.description})", True
            continue
        place = "" if parameter.kind is parameter.KEYWORD_ONLY else f" {position}"
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"{name}({parameter.name})", f"{parameter.kind.description}{place}{default}"
        required += [] if default else [parameter.name]
    yield f"{name} requires", " ".join(sorted(required))


def command_line():
    (top,) = _run([(["--help"], {})])
    commands = re.findall(r"^  (\w+)", top.partition("Commands:")[2], re.MULTILINE)
    facts = dict(_flags("hicserve", top))
    for command, text in zip(commands, _run([([c, "--help"], {}) for c in commands]), strict=True):
        facts.update(_flags(f"hicserve {command}", text))

    # With nothing to serve, each of these ends at once. Only a variable that is read is named.
    settings = [fact.split(" --")[1] for fact in facts if re.fullmatch(r"\w+ serve --\S+", fact)]
    variables = {"HICSERVE_" + flag.upper().replace("-", "_"): flag for flag in settings}
    refusals = _run([(["serve"], {name: "not a value"}) for name in variables])
    for (name, flag), refusal in zip(variables.items(), refusals, strict=True):
        if flag in refusal.lower().replace("_", "-") and "Nothing to serve" not in refusal:
            facts[f"{name} is checked"] = True
    return facts


def _run(commands):
    return json.loads(script(_COMMANDS, json.dumps(commands)))


def _flags(command, text):
    usage = text.partition("\n\n")[0].partition("[OPTIONS]")[2]
    for position, (bracket, name) in enumerate(re.findall(r"(\[?)\{?(\w+)", usage.lower())):
        yield f"{command} argument {position}", f"optional {name}" if bracket else name
    required = []
    options = text.partition("Options:")[2].partition("Commands:")[0]
    for entry in re.split(r"\n  (?=-)", options)[1:]:
        head, _, rest = entry.replace("\n", "  ").partition("  ")
        flags = re.findall(r"--[\w-]+", head)
        for flag in flags:
            yield f"{command} {flag}", "switch" if head.endswith(flags[-1]) else "takes a value"
        if default := re.search(r"Default:\s+(\S+)\.(\s|$)", rest):
            yield f"{command} {flags[0]} default", default[1]
        required += flags if "[required]" in rest else []
    yield f"{command} requires", " ".join(sorted(required))


def http(server):
    spec, facts = request(server, "/openapi.json").json, {}
    schemas = spec["components"]["schemas"]
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            parameters = operation.get("parameters", [])
            required = [parameter["name"] for parameter in parameters if parameter.get("required")]
            facts[f"{route} requires"] = " ".join(sorted(required))
            for parameter in parameters:
                name = f"{route} {parameter['in']} {parameter['name']}"
                facts.update(_schema(name, parameter["schema"], schemas, True))
            for content in operation.get("requestBody", {}).get("content", {}).values():
                facts.update(_schema(f"{route} body", content["schema"], schemas, True))
            for status in ("200", "4XX") if path == "/v1/matrix" else ("200",):
                for media, content in operation["responses"][status].get("content", {}).items():
                    name = f"{route} {status} {media}"
                    facts.update(_schema(name, content["schema"], schemas, False))
    for path in ("/", "/docs", "/v1/transport"):
        facts[f"GET {path} status"] = request(server, path).status
    for header in request(server, "/v1/matrix", sample="a", region="chr2").headers:
        facts[f"GET /v1/matrix header {header.lower()}"] = True
    for family in text_string_to_metric_families(request(server, "/metrics").body.decode()):
        for sample in family.samples if family.name.startswith("hicserve") else ():
            facts[f"metric {sample.name}"] = family.type
            facts.update({f"metric {sample.name} label {label}": True for label in sample.labels})
    return facts


def _schema(name, schema, schemas, is_input):
    """Models' names are private, so a field is known by its path."""
    if "default" in schema:
        yield f"{name} default", schema["default"]
    if "$ref" in schema:
        schema = schemas[schema["$ref"].rpartition("/")[2]]
    fields = schema.get("properties", {})
    if "step" in fields:
        name += f"({fields['step']['const']})"
    yield f"{name}: {schema.get('type', 'any')}" if "anyOf" not in schema else name, True
    for value in schema.get("enum", []):
        yield f"{name} may be {value}", True
    if fields and is_input:
        yield f"{name} requires", " ".join(sorted(schema.get("required", [])))
    for field, described in fields.items():
        yield from _schema(f"{name}.{field}", described, schemas, is_input)
    for choice in (*schema.get("anyOf", []), *schema.get("oneOf", [])):
        yield from _schema(name, choice, schemas, is_input)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from _schema(f"{name}[]", schema[key], schemas, is_input)
