"""What the examples in docstrings take for granted."""

import os
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm

# These examples need an engine that warns, so the engine's own tests run them.
_ENGINES = "huggingface", "keras", "lightning", "ray", "river", "spark", "torch_checkpoint"
collect_ignore = [f"streammetrics/integrations/{name}.py" for name in _ENGINES]
collect_ignore += ["streammetrics/__init__.py"]  # It would repeat the examples of the names in use.
collect_ignore_glob = ["streammetrics/integrations/_lightning_*.py"]

os.environ |= {"HF_HUB_OFFLINE": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}

# Public names say that they belong to `streammetrics`, so doctest would pass over them in the
# modules that define them.
_STUB = Path(sm.__file__).with_suffix(".pyi").read_text()
for _home, _name in re.findall(r"^from (\._\S+) import (\w+)", _STUB, re.MULTILINE):
    _names = vars(import_module(_home, "streammetrics"))
    if _names[_name].__module__.startswith("streammetrics"):
        _names.setdefault("__test__", {})[_name] = _names[_name]


@pytest.fixture(autouse=True)
def _doctest_setting(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(np=np, sm=sm)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
