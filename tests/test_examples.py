import subprocess
import sys

import pytest
from support import ROOT

EXPECTED = {
    "own_kind.py": "'count': [2, 1], 'error': [2.0, 1.0]",
    "draw_sketch.py": "13 bins give 0.828, between 0.760 and 0.896",
    "demo.py": "100,000,000 rows",
    "click_model.py": "buy is miscalibrated",
    "segmentation.py": "lesion: Dice 0.88 over all pixels, 0.82 for the mean image",
    "file_formats.py": "review.xlsx",
    "make_predictions.py": "Wrote 112,000 rows",
    "live_demo.py": 'streammetrics_alarm{region="APAC"}',
    "compare_models.py": "Verdict: forest is better",
    "alarms.py": "FR: roc_auc fell from 0.8",
    "without_labels.py": "only the labels show trouble: [13, 14]",
    "on_call.py": "until 2026-03-15",
    "weak_slices.py": "Worse in March: {'region': 'north', 'channel': 'branch'}",
    "torch_loop.py": "epoch 4: MulticlassMetrics(count=449, accuracy=0.9",
    "lightning_loop.py": "on 449 rows",
    "torch_ddp.py": "count=1001",
    "process_pool.py": "count=1000000",
    "dask_job.py": "NA BinaryMetrics(count=",
    "ray_job.py": "NA BinaryMetrics(count=",
    "spark_stream.py": "'count': [1000, 1000]",
    "huggingface_trainer.py": "best F1 1.00",
    "accelerate_loop.py": "2 processes count as one: True",
    "keras_fit.py": "count=143, accuracy=0.9",
    "river_stream.py": "[1,250] roc_auc: 0.95",
    "boosted_trees.py": "LGBMClassifier stopped at KS 0.8",
    "spark_job.py": "roc_auc=0.8",
}
HEAVY = (
    "accelerate",
    "boosted",
    "dask",
    "huggingface",
    "keras",
    "lightning",
    "live_demo",
    "ray",
    "river",
    "spark",
    "torch",
)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(path.name, marks=[pytest.mark.heavy] * path.name.startswith(HEAVY))
        for path in sorted((ROOT / "examples").glob("*.py"))
    ],
)
def test_example(name, tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / name],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert EXPECTED[name] in done.stdout
