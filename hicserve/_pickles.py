"""Reading the pickles of earlier releases."""

from typing import Any


def renamed(state: dict[str, Any], **names: str) -> dict[str, Any]:
    """An object's state, with attributes that have since been renamed under their new names."""
    return {names.get(name, name): value for name, value in state.items()}
