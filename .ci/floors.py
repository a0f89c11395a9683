"""Prints pip constraints that hold each of pyproject.toml's requirements at the oldest release it allows."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
requirements = [*project["dependencies"], *chain(*project["optional-dependencies"].values())]
floors = (re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement) for requirement in requirements)
print(*sorted({f"{floor[1]}=={floor[2]}" for floor in floors if floor}), sep="\n")
print("pyparsing<3.3")  # later ones warn of the oldest matplotlib's calls, and the tests allow no warning
