"""Imports of optional dependencies."""

import importlib
from typing import Any

from hicserve.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which cannot be imported ({error}). Install hicserve with "
            f"its {extra!r} extra: pip install '.[{extra}]' in the hicserve folder."
        ) from error
