"""What the tests that run through the whole catalog pass to each metric."""

from streammetrics._measures.catalog import METRICS

# A value for each argument that some metric requires.
VALUES = {"beta": 2, "fp_cost": 1, "fn_cost": 9}

REQUIRED = {
    name: {keyword: VALUES[keyword] for keyword, is_required in m.arguments.items() if is_required}
    for name, m in METRICS.items()
}
