"""What an import loads, and installs outside the checkout."""

import os
import shutil
import subprocess
import sys
import venv
from typing import get_origin

import pytest
from support import ROOT, run_python

import streammetrics as sm


def test_every_name_of_the_stub_imports():
    for name in sm.__all__:
        found = getattr(sm, name)
        assert get_origin(found) or found.__name__ == name  # An alias of types has no name.
    with pytest.raises(AttributeError, match="no_such_name"):
        sm.no_such_name  # noqa: B018


def test_no_extra_is_imported_until_it_is_used():
    code = "import sys, streammetrics as sm; print(*sys.modules); "
    code += "sm.warm_up(True); print(*sys.modules)"
    at_import, after_use = (set(line.split()) for line in run_python(code).splitlines())
    assert "numba" not in at_import
    assert not after_use & {"torch", "pandas", "polars", "pyarrow", "matplotlib", "duckdb"}


@pytest.mark.heavy
def test_kernels_stay_within_their_arrays(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    suites = [
        f"tests/test_{name}.py"
        for name in ("promises", "crowded", "contract", "label_join", "storage")
    ]
    subprocess.run([sys.executable, "-m", "pytest", *suites], cwd=ROOT, env=checked, check=True)


@pytest.mark.heavy
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_works_elsewhere_even_with_nowhere_to_write(source, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT],
            check=True,
        )
        requirement = next(tmp_path.glob("*.whl"))
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env" / "bin" / "python"
    subprocess.run(
        [python, "-m", "pip", "install", "-q", requirement, "matplotlib", "jinja2"], check=True
    )
    (package,) = (tmp_path / "env").glob("lib/*/site-packages/streammetrics")
    assert (package / "py.typed").exists()
    # A file in the place of each cache folder stops even root from writing there.
    for cache in list(package.rglob("__pycache__")):
        shutil.rmtree(cache)
        cache.touch()
    code = "import streammetrics as sm; m = sm.BinaryMetrics(); m.update([0, 1], [0.2, 0.7]); "
    done = subprocess.run(
        [python, "-c", code + "sm.report(m, 'page.html'); print(m.roc_auc())"],
        cwd=tmp_path,
        env={"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "1.0\n", done.stderr
    refusal = subprocess.run(
        [python.with_name("streammetrics"), "--help"], capture_output=True, text=True
    )
    assert "streammetrics[cli]" in refusal.stderr
