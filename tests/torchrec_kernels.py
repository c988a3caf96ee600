"""torchrec's own metric functions, for tests and benchmarks.

Its package pins an old torchmetrics and needs FBGEMM for a matching PyTorch, but these functions
use PyTorch alone. So it is unpacked without its dependencies, and only their modules are run.
"""

import functools
import runpy
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock

import torch

REQUIREMENT = "torchrec==1.9.2"
FOLDER = Path(__file__).parents[1] / "build" / REQUIREMENT.replace("==", "-")
ETA = 1e-12  # where its NEMetric clips probabilities


@functools.cache
def functions():
    modules = [
        FOLDER / "torchrec" / "metrics" / f"{name}.py" for name in ("ne", "auc", "calibration")
    ]
    if not all(module.exists() for module in modules):
        install = "pip", "install", "--quiet", "--no-deps", "--upgrade", "--target", FOLDER
        subprocess.run([sys.executable, "-m", *install, REQUIREMENT], check=True)
    for unused in "metrics_config", "metrics_namespace", "rec_metric":
        sys.modules[f"torchrec.metrics.{unused}"] = MagicMock()
    return {name: found for path in modules for name, found in runpy.run_path(str(path)).items()}


def normalized_entropy(batches):
    """Each batch has labels, scores and weights, as float tensors with a row for each task."""
    states = [functions()["get_ne_states"](*batch, ETA) for batch in batches]
    return functions()["compute_ne"](*_summed(states), ETA)


def calibration(batches):
    states = [functions()["get_calibration_states"](*batch) for batch in batches]
    return functions()["compute_calibration"](*_summed(states))


def auc(batches, groups=None):
    y, scores, weights = map(list, zip(*batches, strict=True))
    if groups is None:
        return functions()["compute_auc"](len(y[0]), scores, y, weights)
    return functions()["compute_auc_per_group"](len(y[0]), scores, y, weights, groups)


def _summed(states):
    return [torch.stack([state[key] for state in states]).double().sum(0) for key in states[0]]
