"""The installed commands. They run the same scripts that a checkout has."""

import runpy
import sys
from pathlib import Path


def _run(script: str) -> None:
    package = Path(__file__).parents[1]
    # A wheel holds the scripts inside the package; an editable install leaves them beside it.
    folder = package / "scripts" if (package / "scripts").is_dir() else package.parent
    sys.path.insert(0, str(folder))
    runpy.run_path(str(folder / script), run_name="__main__")


def train() -> None:
    _run("train.py")


def predict() -> None:
    _run("predict.py")
