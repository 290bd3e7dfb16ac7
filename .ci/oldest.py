"""Prints each dependency in pyproject.toml, pinned to its lower bound. Two extras do not run armpy."""

import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
extras = settings["project"]["optional-dependencies"]
del extras["check"], extras["cross"]
for group in (settings["build-system"]["requires"], settings["project"]["dependencies"], *extras.values()):
    for requirement in group:
        name, version = requirement.split(">=")
        print(f"{name}=={version}")
