"""JSON Lines, and JSON arrays of objects."""

import json
from contextlib import suppress

from . import names
from .cells import Json
from .sql import address, literal, pointer, single_valued
from .tables import Content, FileTable

ONE_OBJECT_A_ROW = 'save one object for each row, as with to_json(orient="records", lines=True)'

_MAX_SEARCHED = 8  # Looking for a repeated key costs a search of every line.


def json_lines(content: Content) -> FileTable:
    """A table in which each top-level key is a column of text."""
    objects = f"read_json_objects({address(content.path)}, format='auto', hive_partitioning=false)"
    record = _first_record(content, objects)
    for limit in "LIMIT 1000", "":  # A key may first appear late.
        query = f"SELECT DISTINCT json_keys(json) FROM (FROM {objects} {limit})"
        layouts = [keys for (keys,) in content.engine.sql(query).fetchall()]
        found = sorted({key for keys in layouts for key in keys})
        if all(names.located(name, [*found, *content.partitions])[0] for name in content.wanted):
            break
    fields = names.FieldNames(content.wanted)
    others = {name: fields.other_spellings(name, layouts) for name in list(fields.distinct)}
    # Other spellings are listed under the wanted name, so that they count as one column.
    renamed = {key: name for name, keys in others.items() for key in keys}
    found = list(dict.fromkeys(renamed.get(key, key) for key in found))
    shown = [*names.fields(record), *(key for key in found if key not in record)]
    columns, places = content.columns(found, shown)
    picks, pointers, distinct = ["json"], [], ", ".join(map(literal, fields.distinct))
    json_types, checks = {}, ["true"]
    for number, at in enumerate(places, 1):
        key = found[at]
        pointers.append(pointer(key))
        spellings = ", ".join(f"lower(trim({literal(k)}))" for k in (key, *others.get(key, [])))
        stands_in = f"lambda key: lower(trim(key)) IN ({spellings}) AND key NOT IN ({distinct})"
        other = f"list_filter(json_keys(json), {stands_in})[1]"
        if_absent = f"CASE WHEN NOT json_exists(json, {pointers[-1]}) THEN json ->> {other} END"
        picks.append(f"coalesce(exact[{number}], {if_absent}) AS c{at}")
        json_types[f"c{at}"] = (
            f"coalesce(json_type(json, {pointers[-1]}), json_type(json, {other}))"
        )
        if len(places) <= _MAX_SEARCHED or any(keys.count(key) > 1 for keys in layouts):
            checks += (single_valued("json", k) for k in (key, *others.get(key, [])))
    exact = f"SELECT json, json ->> [{', '.join(pointers)}]::VARCHAR[] AS exact FROM {objects}"
    rows = f"(SELECT {', '.join(picks)} FROM ({exact} WHERE {' AND '.join(checks)}))"
    return FileTable(rows, columns, shown, json_types=json_types)


def _first_record(content: Content, objects: str) -> dict[str, Json]:
    """Refuse a file that is one object of whole columns or rows, as pandas writes by default."""
    (first,), *others = content.engine.sql(f"FROM {objects} LIMIT 2").fetchall()
    record: dict[str, Json] = {}
    with suppress(ValueError, RecursionError):  # It serves only for messages.
        record = json.loads(first)
    are_several = [isinstance(cell, dict | list) and len(cell) > 1 for cell in record.values()]
    is_entered = any(names.located(name, list(record))[1] for name in content.wanted)
    if len(record) > 1 and all(are_several) and not (others or is_entered):
        raise ValueError(f"the whole table is one JSON object; {ONE_OBJECT_A_ROW}")
    return record
