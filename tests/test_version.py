import tomllib
from pathlib import Path

import gpugbdt


def test_the_version_is_that_of_the_project():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
    assert gpugbdt.__version__ == project["project"]["version"]
