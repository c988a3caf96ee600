"""Pickles of classes, functions and results. `test_storage.py` has those of accumulators."""

import dataclasses
import inspect
import pickle
import pickletools
import re

import numpy as np
import pytest
from fixtures.make_pickles import results
from kinds import full
from support import ROOT, run_python

import streammetrics as sm

RELEASE = ROOT / "tests" / "fixtures" / "pickles" / "0.1.0.pickle"
PICKLES = pickle.loads(RELEASE.read_bytes())
OPEN_AS_THEY_ARE = {"bounds", "interval", "matrix", "class_matrix", "test", "table"} | {
    f"sm.{name}"
    for name in (
        *("Bounds", "Interval", "ConfusionMatrix", "ClassConfusionMatrix", "PairedTest"),
        *("from_bytes", "load"),
    )
}


@pytest.mark.parametrize("name", sorted(OPEN_AS_THEY_ARE))
def test_results_of_the_release_open_whole(name):
    old = pickle.loads(PICKLES[name])
    if name.startswith("sm."):
        assert old is getattr(sm, name.removeprefix("sm."))
    elif name == "table":
        np.testing.assert_equal(old, {column: results()[name][column] for column in old})
    else:
        assert type(old) is type(results()[name])
        np.testing.assert_allclose(np.asarray(old), np.asarray(results()[name]))
    if name.endswith("matrix"):
        assert old.to_pandas().shape == np.asarray(old).shape
        assert "<table>" in old._repr_html_()


def test_the_step_in_the_changelog_opens_every_other_pickle_of_the_release():
    changes = (ROOT / "CHANGELOG.md").read_text()
    (step,) = [code for code in re.findall(r"```python\n(.*?)```", changes, re.S) if "sys." in code]
    code = f"""{step}
import pickle, streammetrics as sm
found = {{n: pickle.loads(p) for n, p in pickle.load(open(sys.argv[1], "rb")).items()}}
assert all(v is getattr(sm, n[3:]) for n, v in found.items() if n.startswith("sm."))
print(pickle.dumps([found[name] for name in ("comparison", "defaultdict", "error")]).hex())
"""
    comparison, by_shop, error = pickle.loads(bytes.fromhex(run_python(code, RELEASE)))
    today = results()
    assert comparison == dataclasses.replace(
        today["comparison"], differences=comparison.differences
    )
    assert comparison.differences["roc_auc"] == today["comparison"].differences["roc_auc"]
    assert (by_shop["DE"], by_shop["new"]) == (today["defaultdict"]["DE"], sm.BinaryMetrics())
    assert repr(error) == repr(today["error"])


def test_a_callback_of_the_release_has_its_result_and_all_that_a_new_one_has():
    code = """
import pickle, sys
old = pickle.load(open(sys.argv[1], "rb"))
print(old.prefix, old.result.count, vars(old).keys() == vars(type(old)("metrics")).keys())
"""
    assert run_python(code, RELEASE.with_stem("0.1.0-callback")).split() == ["own_", "2", "True"]


def private_paths(data):
    words = (word for _, word, _ in pickletools.genops(data) if isinstance(word, str))
    return {word for word in words if re.match(r"streammetrics\.(\w+\.)*_", word)}


def test_a_result_names_no_private_path_though_nobody_asked_for_its_class():
    code = """
import pickle, sys
from streammetrics.stateful import from_bytes
m = from_bytes(bytes.fromhex(sys.argv[1]))
found = type(m), m.a.bounds("f1"), m.a.confusion_matrix(), m.roc_auc_test()
print(pickle.dumps(found).hex())
"""
    assert not private_paths(bytes.fromhex(run_python(code, full("paired").to_bytes().hex())))


def test_a_public_function_names_no_private_path():
    functions = [found for name in sm.__all__ if inspect.isfunction(found := getattr(sm, name))]
    assert sm.evaluate in functions
    assert not private_paths(data := pickle.dumps(functions))
    assert pickle.loads(data) == functions
