"""Refusals name options as Python spells them, and on the command line as flags that exist."""

import pytest
import typer
from support import binary

import streammetrics as sm
from streammetrics.cli.app import app
from streammetrics.cli.flags import FLAGS, reason


def test_every_flag_that_a_message_may_name_exists():
    commands = typer.main.get_command(app).commands.values()
    real = {flag for command in commands for option in command.params for flag in option.opts}
    assert set(FLAGS.values()) <= real


@pytest.mark.parametrize(
    ("refused", "in_python", "in_a_command"),
    [
        (lambda: binary([0.5], [0.5]), "soft_labels=True", "BinaryMetrics(soft_labels=True)"),
        (lambda: sm.BinaryMetrics(thresholds=float("nan")), "thresholds must", "--threshold must"),
        (lambda: sm.BinaryMetrics(nan_policy="drop"), "nan_policy must", "--missing must"),
        (lambda: sm.BinaryMetrics(max_bins=1), "max_bins must", "max_bins must"),
        (lambda: sm.Window(sm.BinaryMetrics(), size="x"), "size must", "--window must"),
        (lambda: sm.LabelJoin(sm.BinaryMetrics(), max_wait="x"), "max_wait", "--max-wait must"),
        (
            lambda: sm.BinaryMetrics() + sm.BinaryMetrics(thresholds=0.3),
            "with thresholds=(0.3,) into one with no thresholds",
            "with --threshold 0.3 into one with no --threshold",
        ),
        (
            lambda: sm.BinaryMetrics() + sm.BinaryMetrics(from_logits=True),
            "into one with from_logits=False",
            "with --logits into one with no --logits",
        ),
        (
            lambda: sm.BinaryMetrics(pos_label="it's", neg_label="it's"),
            '''neg_label="it's"''',
            "--neg-label it's",
        ),
    ],
)
def test_a_refusal_is_spelt_for_its_reader(refused, in_python, in_a_command):
    with pytest.raises(sm.InputError) as caught:
        refused()
    assert in_python in str(caught.value)
    assert in_a_command in reason(caught.value)


def test_a_cell_with_a_semicolon_gets_a_way_out_like_any_other(tmp_path):
    (path := tmp_path / "rows.csv").write_text("label,score\n1,a; b\n")
    with pytest.raises(ValueError, match="not a number; correct that cell"):
        app(["eval", str(path), "--label", "label", "--score", "score"], standalone_mode=False)
