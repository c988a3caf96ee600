import matplotlib.pyplot as plt
import numpy as np
import pytest
from kinds import full, make
from streams import stream
from support import binary, close, filled

import streammetrics as sm


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def legend(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def artist(ax, gid):
    (found,) = ax.findobj(lambda artist: artist.get_gid() == gid)
    return found


def test_curves_are_drawn_from_the_state_and_differ_without_colour():
    models = {"_first $\\frac{$": full("binary"), "second": full("binary", seed=1)}
    ax = sm.plot_roc(models)
    first, second = artist(ax, "curve-0"), artist(ax, "curve-1")
    assert close(np.array(models["second"].roc_curve()[:2])) == second.get_xydata().T
    assert first.get_linestyle() != second.get_linestyle()
    assert legend(ax) == [first.get_label(), second.get_label()]
    assert legend(ax) == [f"{name}: AUC {m.roc_auc():.3f}" for name, m in models.items()]
    assert sm.plot_roc(models, log_fpr=True).get_xscale() == "log"
    point = models["second"].break_even_point()
    mark = artist(sm.plot_precision_recall(models), "break-even-1")
    assert mark.get_xydata().tolist() == [[point, point]]
    assert artist(sm.plot_calibration(models), "curve-1").get_ydata() == close(
        models["second"].calibration_curve()[0]
    )


def test_the_confusion_matrix_has_truth_in_rows():
    ax = sm.plot_confusion_matrix(binary([0, 0, 0, 1], [0.1, 0.9, 0.9, 0.9]))
    cells = [artist(ax, f"cell-0-{row}-{column}") for row, column in np.ndindex(2, 2)]
    assert {cell.get_position(): cell.get_text() for cell in cells} == {
        (0, 0): "1",
        (1, 0): "2",
        (0, 1): "0",
        (1, 1): "1",
    }


def test_history_shows_intervals_and_gaps():
    y, scores = stream(rows=300)
    m = filled(make("window binary"), y, scores, timestamp=np.repeat([0, 3600, 4 * 3600], 100))
    ax, panes = sm.plot_history(m, metric="recall"), list(m.panes().values())
    assert artist(ax, "curve-0").get_ydata() == close(
        [panes[0].recall(), panes[1].recall(), np.nan, panes[2].recall()]
    )
    assert artist(ax, "interval-0").get_segments()[0][:, 1] == close(
        panes[0].confidence_interval("recall")
    )
    with pytest.raises(ValueError, match="needs a Window"):
        sm.plot_history(panes[0])


@pytest.mark.parametrize("metric", ["iou", "average_precision"])
def test_history_takes_any_metric_of_several_classes(metric):
    m = full("grouped window multiclass")
    expected = [getattr(pane, metric)() for pane in m.total().panes().values()]
    assert artist(sm.plot_history(m, metric=metric), "curve-0").get_ydata() == close(expected)


def test_too_many_curves_are_refused():
    m = filled(make("grouped multiclass"), np.zeros(7), np.eye(3)[[0] * 7], groups=np.arange(7))
    for models in m, filled(make("grouped binary"), np.ones(21), np.ones(21), groups=np.arange(21)):
        with pytest.raises(ValueError, match="over 20 curves"):
            sm.plot_roc(models)


@pytest.mark.parametrize("plot", [sm.plot_roc, sm.plot_precision_recall, sm.plot_calibration])
@pytest.mark.parametrize(
    ("kind", "curves"), [("paired", 2), ("multiclass", 3), ("window grouped binary", 3)]
)
def test_accumulators_are_taken_apart_into_curves(plot, kind, curves):
    assert len(legend(plot(full(kind)))) == curves


def incident(size="1d", days=(*range(20),)):
    """A launch, and days of which 12 to 15 lose much of their recall."""
    rng, day = np.random.default_rng(0), np.repeat(days, 1000)
    risk = rng.random(len(day))
    y, scores = rng.random(len(day)) < risk, np.where((day >= 12) & (day < 16), 0.6 * risk, risk)
    window = filled(sm.Window(sm.BinaryMetrics(), size=size), y, scores, timestamp=86_400 * day)
    return binary(y[day < 12], scores[day < 12]), window


def test_history_marks_the_baseline_and_the_alarm():
    launch, window = incident()
    ax = sm.plot_history(window, metric="recall", baseline=launch)
    assert artist(ax, "baseline").get_ydata() == close([launch.recall()] * 2)
    shade = artist(ax, "alarm-0")  # Matplotlib counts days from 1970.
    assert (shade.get_x(), shade.get_width()) == (11.5, 4)
    assert artist(ax, "raised-0").get_ydata() == close([window.table()["recall"][12]])
    assert legend(ax) == ["alarm raised", f"baseline {launch.recall():.3f}", "alarm"]
    assert sm.plot_history(window, metric="recall", baseline=launch, tolerance=0.9).patches[:] == []
    assert "earlier periods" in legend(sm.plot_history(window, metric="recall"))[1]


def test_months_of_unequal_length_leave_no_gap():
    _, window = incident("1mo", range(0, 150, 31))
    values = artist(sm.plot_history(window), "curve-0").get_ydata()
    assert values == close(window.table()["roc_auc"])


def test_a_stray_time_sets_neither_scale():
    _, window = incident(days=range(10))
    before = sm.plot_history(window, metric="recall")
    window.update(1, 0.0, timestamp=86_400 * 900)
    after = sm.plot_history(window, metric="recall")
    assert len(window.panes()) == 11
    assert (after.get_xlim(), after.get_ylim()) == (before.get_xlim(), before.get_ylim())


def test_a_second_plot_on_the_same_axes_keeps_the_first_in_view():
    _, window = incident()
    ax = sm.plot_history(window, metric="recall")
    low, high = ax.get_ylim()
    sm.plot_history(window, ax, metric="roc_auc")
    assert ax.get_ylim()[0] <= low < high <= ax.get_ylim()[1]


def test_the_chart_of_a_multiclass_brier_score_has_room_above_one():
    m = sm.Window(sm.MulticlassMetrics(3), size=2)
    m.update([0] * 4, [[0, 1, 0]] * 4)
    low, high = sm.plot_history(m, metric="brier_score").get_ylim()
    assert low < 2 < high


def test_a_metric_in_the_place_of_the_axes_is_explained():
    with pytest.raises(TypeError, match="metric="):
        sm.plot_history(full("window binary"), "f1")
