import numpy as np
import pytest
from kinds import arguments, make, part
from support import close, filled

from streammetrics._compose.narrowing import key_values, narrowed

HOUR = 1_700_006_400  # the start of a pane


@pytest.mark.parametrize("kind", ["grouped window binary", "window grouped binary"])
@pytest.mark.parametrize("since", [None, HOUR])
@pytest.mark.parametrize("where", [{}, {"size": "7"}, {"size": 8, "shop": None}, {"shop": "x"}])
def test_a_narrowed_model_equals_one_of_those_rows_alone(kind, since, where):
    given, rng = arguments(kind), np.random.default_rng(0)
    del given["groups"]
    keys = {"size": rng.choice([7, 8], 300), "shop": rng.choice(["a", None], 300)}
    rows = given["timestamp"] >= (since or 0)
    for name, value in where.items():
        rows &= keys[name].astype(str) == str(value)
    model = filled(make(kind), **given, groups=keys)
    found = narrowed(model, where, since)
    expected = filled(make(kind), **part(given, rows), groups=part(keys, rows))
    assert found.count == rows.sum()
    assert found.total().total().compute() == close(expected.total().total().compute())
    assert set(key_values(model)["shop"]) == {"a", None}
    assert narrowed(model, {"colour": "red"}).count == 0
