"""What the examples in docstrings take for granted."""

import os

import numpy as np
import pytest

import streammetrics as sm

# These examples need an engine that warns, so the engine's own tests run them.
_ENGINES = "huggingface", "keras", "lightning", "ray", "river", "spark", "torch_checkpoint"
collect_ignore = [f"streammetrics/integrations/{name}.py" for name in _ENGINES]
collect_ignore_glob = ["streammetrics/integrations/_lightning_*.py"]

os.environ |= {"HF_HUB_OFFLINE": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}


@pytest.fixture(autouse=True)
def _doctest_setting(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(np=np, sm=sm)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
