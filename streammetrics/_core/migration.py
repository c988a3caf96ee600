"""Rewrite a state of format 1 as format 2. The loader then checks it as it does any other."""

import numpy as np

from .._inputs import options
from .._inputs.ids import encode_ids
from .._inputs.keys import restore_keys
from .._inputs.stored import Saved, require, stored_array, stored_count
from .._sketch.bins import is_out_of_range
from .._sketch.packing import pack
from .._sketch.sketch import Sketch
from .._sketch.stack import SketchStack
from .._sketch.table import BinTable
from .storage import Block


def with_new_options(description: Saved) -> Saved:
    """Format 1 had no multilabel `threshold`, so its `thresholds` were never one for each label."""
    chosen = dict(description["options"])
    for name in chosen.keys() & {"template", "target"}:
        chosen[name] = with_new_options(chosen[name])
    if description["kind"] == "multilabel":
        chosen["threshold"] = (chosen["thresholds"] or [None])[0]
    return description | {"options": chosen}


def from_format_1(description: Saved, state: Saved) -> Saved:
    """What `restored` takes, given the kind and options and the old state."""
    if description["kind"] == "label_join":
        return _join(description, state)
    learned: Saved = {"negative": None, "key_names": None}
    return {"state": _state(description, state, learned), **learned}


def _join(description: Saved, old: Saved) -> Saved:
    """Format 1 had a record for each id, in which a time of -2**63 meant not yet."""
    ids, columns = encode_ids(restore_keys(old["ids"])), dict(old["columns"])
    predicted_at, labelled_at = (
        stored_array(columns.pop(name, np.empty(0, np.int64)), np.int64, ids.ends.shape)
        for name in ("predicted_at", "labelled_at")
    )
    is_predicted, labelled = predicted_at > -(2**63), np.flatnonzero(labelled_at > -(2**63))
    logs = {
        "y_score" if name == "y_score_a" else name: column[labelled] if name == "y_true" else column
        for name, column in columns.items()
        if name != "y_true" or len(labelled)
    }
    logs |= {
        "id.data": ids.data,
        "id.end": ids.ends,
        "row.time": np.where(is_predicted, predicted_at, labelled_at),
        "row.is_predicted": is_predicted,
        "label.row": labelled.astype(np.int32),
        "label.time": labelled_at[labelled],
    }
    words = {name: found for name, found in old["words"].items() if found and name in logs}
    if "y_score" in words:
        logs["predicted.class"], words["predicted.class"] = (
            logs.pop("y_score"),
            words.pop("y_score"),
        )
    return old | {
        "target": from_format_1(description["options"]["target"], old["target"]),
        "clock": None,  # a stray may have pushed it ahead, so the held rows set it anew
        "scores": None,  # so they start from the target's rows
        "released": np.empty((0, 3), np.int64),
        "logs": {name: [log] for name, log in logs.items()},
        "words": words,
    }


def _state(description: Saved, old: Saved, learned: Saved) -> Saved:
    """Format 1 kept the negative label and the key names in each part. They go to `learned`."""
    for name in learned.keys() & old.keys():
        require(old[name] is None or learned[name] in (None, old[name]), "its parts disagree")
        learned[name] = learned[name] if old[name] is None else old[name]
    chosen = description["options"]
    match description["kind"]:
        case "binary":
            sketch = _sketch(_empty_sketch(chosen), old, old["narrow"])
            return old | {"excess": 0.0, "sketch": sketch.dump()}
        case "paired":
            binary = {**description, "kind": "binary"}
            return old | {side: _state(binary, old[side], learned) for side in "ab"}
        case "multiclass" | "multilabel":
            empty = _empty_sketch({"thresholds": (), **chosen})
            sketches = [_sketch(empty, saved, old["narrow"]) for saved in old["sketches"]]
            new = {"predicted_rows": old.get("labelled_rows", 0), "unjudged": 0.0, "top": None}
            return old | new | {"sketches": SketchStack(empty, sketches).dump()}
        case "grouped":
            require(len(restore_keys(old["keys"])) == len(old["groups"]), "a group is missing")
            groups = _groups(chosen["template"], old["groups"], learned)
            return {"keys": old["keys"], "groups": groups, "rest": None}
    panes = [[at, Block(_state(chosen["template"], pane, learned))] for at, pane in old["panes"]]
    archive = Block(_state(chosen["template"], old["folded"], learned))
    return {"late": old["late"], "archive": archive, "panes": panes, "position": None}


def _groups(template: Saved, groups: list[Saved], learned: Saved) -> Saved:
    states = [_state(template, old, learned) for old in groups]
    if template["kind"] != "binary":
        return {"states": states}
    empty = _empty_sketch(template["options"])
    sketches = SketchStack(empty, [empty.load(state["sketch"]) for state in states])
    tallies = np.array([stored_count(state["omitted"]) for state in states], np.float64)
    return {"tallies": tallies.reshape(-1, 1), "sketches": sketches.dump()}


def _empty_sketch(chosen: Saved) -> Sketch:
    edges = options.bin_edges(chosen["thresholds"], chosen["from_logits"])
    return Sketch(chosen["max_bins"] or None, edges)


def _sketch(empty: Sketch, old: Saved, is_float32: object) -> Sketch:
    """Format 1 did not count the rows out of range, so this is the most that there can be."""
    ranges = stored_array(old["ranges"], np.float64, (None, 2))
    weights = stored_array(old["weights"], np.float64, ranges.shape)
    is_outside, rows = is_out_of_range(ranges).any(axis=1), stored_count(old["rows"])
    share = weights[is_outside].sum() / weights.sum() if is_outside.any() else 0
    out_of_range = min(max(round(share * rows), int(is_outside.sum())), rows)
    table = pack(BinTable(ranges, weights))
    return empty.load(
        old | {"table": table, "out_of_range": out_of_range, "is_float32": is_float32}
    )
