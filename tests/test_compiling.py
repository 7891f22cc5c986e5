"""The cache of machine code, on a small copy of the package."""

import os
import shutil
import subprocess
import sys

import pytest

from gpugbdt import compiling

MODULES = {
    "__init__": "",
    "constant": "NUMBER = 1",
    "callee": """
from gpugbdt.compiling import formula
from gpugbdt.constant import NUMBER
@formula
def number():
    return NUMBER
""",
    "caller": """
from gpugbdt import callee
from gpugbdt.compiling import compiled
@compiled
def answer():
    return callee.number()
""",
}


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "gpugbdt"
    folder.mkdir()
    shutil.copytree(compiling.__path__[0], folder / "compiling", ignore=shutil.ignore_patterns("__pycache__"))
    for name, source in MODULES.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def run(package, **variables):
    """The answer of a new process, and its number of hits in the cache."""
    script = "from gpugbdt.caller import answer; print(answer(), len(answer.stats.cache_hits))"
    environment = os.environ | {"NUMBA_CACHE_DIR": ""} | variables
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", script], cwd=package.parent, env=environment
    )
    return tuple(map(int, output.split()))


@pytest.mark.parametrize(
    "statement",
    [
        "from gpugbdt.constant import NUMBER",
        "from .constant import NUMBER",
        "from . import constant; NUMBER = constant.NUMBER",
        "import gpugbdt.constant as constant; NUMBER = constant.NUMBER",
        "from gpugbdt.folder import NUMBER",
        "if True: from gpugbdt.constant import NUMBER",
    ],
)
def test_the_cache_serves_until_an_indirect_import_changes(package, statement):
    (package / "folder").mkdir()
    (package / "folder" / "__init__.py").write_text("from ..constant import NUMBER")
    (package / "callee.py").write_text(
        MODULES["callee"].replace("from gpugbdt.constant import NUMBER", statement)
    )
    assert [run(package), run(package)] == [(1, 0), (1, 1)]
    (package / "constant.py").write_text("NUMBER = 2")
    assert run(package) == (2, 0)


STREAMS = {
    "terminal": "type('Stream', (io.StringIO,), {'isatty': lambda self: True})()",
    "notebook": "type('Stream', (io.StringIO,), {'__module__': 'ipykernel.iostream'})()",
    "log": "io.StringIO()",
}


@pytest.mark.parametrize(("place", "n_lines"), [("terminal", 1), ("notebook", 1), ("log", 0)])
def test_one_line_tells_a_watcher_of_compiling_and_none_of_reading_the_cache(package, place, n_lines):
    script = (
        f"import io, sys; sys.stderr = {STREAMS[place]}; from gpugbdt.caller import answer; answer();"
        "print(sys.stderr.getvalue(), end='')"
    )
    command, environment = [sys.executable, "-B", "-c", script], os.environ | {"NUMBA_CACHE_DIR": ""}
    first, second = (
        subprocess.check_output(command, cwd=package.parent, env=environment, text=True) for _ in range(2)
    )
    assert ["compiling" in line for line in first.splitlines()] == [True] * n_lines
    assert second == ""


@pytest.mark.parametrize("statement", ["sys.stderr = None", "sys.stderr.close()"])
def test_code_compiles_without_a_stream_for_errors(package, statement):
    (package / "__init__.py").write_text(f"import sys; {statement}")
    assert run(package) == (1, 0)


def test_code_compiles_where_no_folder_is_writable(package):
    """A file stands where each cache folder would go, which stops even a user who may write anywhere."""
    (package / "__pycache__").touch()
    blocked = str(package / "__pycache__")
    assert run(package, HOME=blocked, XDG_CACHE_HOME=blocked) == (1, 0)
    assert not list(package.parent.rglob("*.nbi"))


def flip_a_bit_of_the_machine_code(content):
    place = content.index(b"\x7fELF" if sys.platform == "linux" else b"answer") + 1
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.nbi", lambda content: b""),
        ("*.nbc", lambda content: content[: len(content) // 2]),
        ("*.nbc", flip_a_bit_of_the_machine_code),
    ],
)
def test_a_damaged_cache_file_is_replaced(package, pattern, damage):
    run(package)
    (file,) = package.rglob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    assert [run(package), run(package)] == [(1, 0), (1, 1)]


def test_code_compiles_on_a_full_disk(package):
    """A limit on the size of files fails each write, as a full disk does."""
    pytest.importorskip("resource")
    (package / "__init__.py").write_text("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))")
    assert run(package) == (1, 0)
    assert not list(package.rglob("*.nb*"))


def test_a_package_in_a_zip_is_cached_until_an_import_changes(package, tmp_path):
    def pack():
        return shutil.make_archive(str(tmp_path / "far" / "code"), "zip", tmp_path, "gpugbdt")

    def run_zipped(archive):
        return run(tmp_path / "far" / "gpugbdt", PYTHONPATH=archive, XDG_CACHE_HOME=str(tmp_path / "cache"))

    # Both runs share one archive, since Numba 0.62 drops its cache when the archive's date changes.
    archive = pack()
    assert [run_zipped(archive), run_zipped(archive)] == [(1, 0), (1, 1)]
    (package / "constant.py").write_text("NUMBER = 2")
    assert run_zipped(pack()) == (2, 0)


FIT = """
import numpy as np, gpugbdt
X = np.random.default_rng(0).normal(size=(200, 3))
model = gpugbdt.GBDTClassifier(n_estimators=3, max_depth=3, subsample=0.8, device="cpu").fit(X, X[:, 0] > 0)
print(model.predict_proba(X).tolist())
"""


@pytest.mark.parametrize("switches", ["DISABLE_JIT", "BOUNDSCHECK DEBUGINFO"])
def test_the_model_is_the_same_under_numbas_switches(capsys, tmp_path, switches):
    environment = os.environ | {f"NUMBA_{name}": "1" for name in switches.split()}
    environment["NUMBA_CACHE_DIR"] = str(tmp_path)
    # Numba's debug information warns of every lambda.
    environment["PYTHONWARNINGS"] = "error,ignore:Could not find source"
    printed = subprocess.check_output([sys.executable, "-c", FIT], env=environment, text=True)
    exec(FIT)
    assert printed == capsys.readouterr().out


IMPORT_ALONE = """
import sys
from numba.core import event

sys.path.insert(0, sys.argv[1])
with event.install_recorder("numba:compile") as recorder:
    import gpugbdt
print(len(recorder.buffer), "cupy" in sys.modules)
"""


def test_importing_the_package_leaves_cupy_alone_and_compiles_nothing(tmp_path):
    (tmp_path / "cupy.py").touch()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", IMPORT_ALONE, tmp_path], env=environment, capture_output=True, text=True
    )
    assert result.stdout.strip() == "0 False", result.stderr
