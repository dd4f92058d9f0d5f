"""Prints each dependency pinned to its floor in pyproject.toml, or with `python`, Python's."""

import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
if sys.argv[1:] == ["python"]:
    print(project["requires-python"].removeprefix(">="))
else:
    for needed in map(Requirement, project["dependencies"]):
        (floor,) = (bound.version for bound in needed.specifier if bound.operator == ">=")
        print(f"{needed.name}=={floor}")
