"""Command-line flags made from a pydantic model, so that each option is declared once."""

import inspect
import re
from collections.abc import Callable, Collection
from typing import Annotated, Any, get_origin

import typer
from pydantic import BaseModel

Command = Callable[..., None]


def flags_from(model: type[BaseModel], skip: Collection[str] = ()) -> Callable[[Command], Command]:
    """Replace a command's ``**kwargs`` with a flag for each field. Flags not given are None."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        for name, field in model.model_fields.items():
            if name in skip:
                continue
            flag = "--" + name.replace("_", "-")
            kind: Any = str | None
            if field.annotation in (bool, bool | None):
                kind, flag = bool | None, f"{flag}/--no-{flag[2:]}"
            elif get_origin(field.annotation) is list:
                kind = list[str] | None
            shown = field.default_factory is None and field.default not in (None, [], False)
            default = str(field.default).lower() if field.default is True else field.default
            text = f"{field.description} Default: {default}." if shown else field.description
            # typer 0.15 fails on a list that has a callback and is not given.
            check = _not_a_flag if kind == str | None else None
            option = typer.Option(flag, help=text, show_default=False, callback=check)
            parameters.append(
                inspect.Parameter(
                    name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=None,
                    annotation=Annotated[kind, option],
                )
            )
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _not_a_flag(value: Any) -> Any:
    """A flag whose value is left out would take the next flag for it."""
    if isinstance(value, str) and re.fullmatch(r"--[a-z]+(-[a-z]+)*", value):
        raise typer.BadParameter(f"it needs a value before {value}. See --help.")
    return value


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}
