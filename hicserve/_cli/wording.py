"""Messages name options as Python does. On the command line they are flags."""

import re

from hicserve._wire.options import Options
from hicserve.app.settings import Settings

_NAMES = "|".join([*Options.model_fields, *Settings.model_fields, "one_based", "scale", "vmin"])
# Quoted text is the user's own, and is passed over. An option either opens the message, or is
# advised as ``name=value``.
_OPTION = re.compile(
    rf"""(?<!\w)'[^']*'|"[^"]*"
    |^(?P<subject>{_NAMES})(?=[\[:]|\ (?:must|is|\w+\ is)\b)
    |(?<=\ )(?P<name>{_NAMES})=(?:'(?P<word>\w+)'|(?P<truth>True|False)|(?![\w'"\[{{]))""",
    re.VERBOSE,
)
_SWITCHES = {
    ("balance", "False"): "--no-balance",
    ("one_based", "True"): "--one-based",
    ("one_based", "False"): "--zero-based",
}


def with_flags(message: str) -> str:
    """``use edge='pad'`` becomes ``use --edge pad``."""
    return _OPTION.sub(_flag, message)


def _flag(match: re.Match[str]) -> str:
    name, value = match["subject"] or match["name"], match["word"] or match["truth"]
    if name is None:
        return match[0]
    flag = "--" + name.replace("_", "-")
    value_as_typed = value.lower() if match["truth"] else value
    return _SWITCHES.get((name, value)) or (f"{flag} {value_as_typed}" if value else flag)
