"""The wheel is whole, and works with no checkout beside it."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    pytest.importorskip("hatchling")
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True
    )
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def output_of(script, site):
    environment = os.environ | {"PYTHONPATH": str(site)}
    return subprocess.check_output(
        [sys.executable, "-c", script], cwd=site.parent, env=environment, text=True
    )


def test_the_wheel_holds_the_kernels_the_licence_and_the_typing_marker(unpacked):
    def contents(folder):
        return {path.name: path.read_bytes() for path in folder.glob("*.cu*")}

    assert "common.cuh" in contents(unpacked / "gpugbdt" / "kernels")
    assert contents(unpacked / "gpugbdt" / "kernels") == contents(ROOT / "kernels")
    (licence,) = unpacked.glob("*.dist-info/licenses/LICENSE")
    assert licence.read_bytes() == (ROOT / "LICENSE").read_bytes()
    assert (unpacked / "gpugbdt" / "py.typed").is_file()
    assert [path.name for path in unpacked.iterdir() if path.suffix != ".dist-info"] == ["gpugbdt"]


FIND_KERNELS = """
from gpugbdt.backends.cuda.source import KERNEL_FOLDER, kernel_source
assert "__global__" in kernel_source("build_histograms")
print(KERNEL_FOLDER)
"""

TRAIN = """
import numpy as np
import gpugbdt
X = np.random.default_rng(0).normal(size=(500, 3))
y = np.sign(X[:, 0])
assert gpugbdt.GBDTRegressor().fit(X, y).score(X, y) > 0.9
print(gpugbdt.__file__)
"""


def test_the_wheel_finds_its_own_kernels(unpacked):
    assert Path(output_of(FIND_KERNELS, unpacked).strip()) == unpacked / "gpugbdt" / "kernels"


def test_the_wheel_trains(unpacked):
    assert Path(output_of(TRAIN, unpacked).splitlines()[-1]).is_relative_to(unpacked)
