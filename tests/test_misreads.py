"""Files that could be read wrongly without a word: each is read right, or refused by name."""

import bz2
import gzip
import lzma
import struct

import pyarrow as pa
import pytest
from command_line import CLEAN, COLUMNS, EXPECTED, P, Y, csv, json_lines, parquet, printed

WRONG = [0.1, 0.2, 0.3, 0.4]


@pytest.mark.parametrize(
    ("kind", "marker"),
    [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Paimon", "snapshot/snapshot-1"),
    ],
)
def test_a_table_with_a_log_is_refused_from_every_side(run, kind, marker):
    part = parquet({"label": Y, "score": P})
    files = {f"lake/t/{marker}": "{}", "lake/t/a=1/0.parquet": part, "lake/t/a=1/1.parquet": part}
    shell_glob = "lake/t/a=1/0.parquet lake/t/a=1/1.parquet"
    for name in "lake", "lake/t", "lake/t/a=1", "lake/t/*/*.parquet", shell_glob:
        is_opened = (kind, name) == ("Delta", "lake/t")
        cause = "its Delta log cannot be read" if is_opened else f"the {kind} format"
        assert cause in run(f"eval {name} {COLUMNS}", files, fails=True)
    assert run(f"eval lake/t/a=1/0.parquet {COLUMNS} --json") == printed(EXPECTED)


@pytest.mark.parametrize("write", [parquet, csv, json_lines])
@pytest.mark.parametrize("order", [1, -1])
def test_columns_that_differ_only_in_case(run, write, order):
    columns = dict([("label", Y), ("P", WRONG), ("p", P), ("p_1", WRONG)][::order])
    assert run("eval a --label label --score p --json", {"a": write(columns)}) == printed(EXPECTED)
    pair = run("eval a --label label --score p --score P --json")
    assert (pair["a_roc_auc"], pair["b_roc_auc"]) == (0.75, 0.25)
    columns = {"label": Y, "Score": P, "SCORE": WRONG}
    assert "distinct names" in run(f"eval a {COLUMNS}", {"a": write(columns)}, fails=True)


def test_a_folder_does_not_hide_a_column_that_is_spelt_exactly(run):
    assert run(f"eval t {COLUMNS} --json", {"t/SCORE=1/a.csv": CLEAN}) == printed(EXPECTED)


def test_a_row_may_equal_a_header_of_numbers(run):
    assert run("eval a --label 0 --score 1 --json", {"a": "0,1\n1,1\n0,1\n0,0\n"})["count"] == 3


@pytest.mark.parametrize("header", ["\ufeffy,p", '\ufeff"y","p"', "# y,p"])
def test_files_joined_end_to_end_repeat_the_start_of_their_header(run, header):
    text = f"{header}\n1,0.9\n0,0.1\n" * 2
    found = run("eval a --label y --score p --json", {"a": text})
    assert (found["count"], found["roc_auc"]) == (4, 1)


@pytest.mark.parametrize("names", ["in", "in/*", "in/a.csv in/~$a.csv"])
def test_the_lock_file_of_a_spreadsheet_is_no_data(run, names):
    files = {"in/a.csv": "y,p\n1,0.9\n", "in/~$a.csv": b"\x05admin   "}
    assert run(f"eval {names} --label y --score p --json", files)["count"] == 1


def test_a_json_key_may_change_its_case_late(run):
    text = json_lines({"label": Y * 500, "score": P * 500}) + json_lines({"Label": Y, "SCORE": P})
    assert run(f"eval a {COLUMNS} --missing omit --json", {"a": text})["count"] == 2004


@pytest.mark.posix
def test_links_are_followed_and_no_row_is_read_twice(run, tmp_path):
    run("--version", {"set/c=FR/a.csv": CLEAN, "elsewhere/a.csv": CLEAN, "beside.csv": CLEAN})
    links = {"c=DE": "elsewhere", "c=FR/self": "set", "c=FR/up": "", "an_alias": "set/c=FR"}
    for link, target in links.items():
        (tmp_path / "set" / link).symlink_to(tmp_path / target)
    groups = run(f"eval set {COLUMNS} --by c --json")["groups"]
    assert [(group["group"], group["count"]) for group in groups] == [("DE", 4), ("FR", 4)]
    (tmp_path / "set/c=IT").symlink_to(tmp_path / "unmounted")
    assert "c=IT: the link leads to no file" in run(f"eval set {COLUMNS}", fails=True)


def zstd_with_checksum(data):
    """One raw block. Its checksum is not that of the data, as if the data had been damaged."""
    block = (len(data) << 3 | 1).to_bytes(3, "little")
    return b"\x28\xb5\x2f\xfd\x24" + bytes([len(data)]) + block + data + bytes(4)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.gz", gzip.compress(CLEAN.encode(), 0).replace(b"1,0.9", b"0,0.9")),
        ("late.gz", gzip.compress(CLEAN.encode() * 50_000, 0).replace(b"1,0.9", b"0,0.9", 1)),
        (
            "json.gz",
            gzip.compress(b'{"label":1,"score":0.9}\n' * 50_000, 0).replace(b".9", b".8", 1),
        ),
        ("a.bz2", flipped(bz2.compress(CLEAN.encode()), 10)),
        ("second.bz2", bz2.compress(CLEAN.encode()) + flipped(bz2.compress(b"1,0.5\n"), 10)),
        ("second.xz", lzma.compress(CLEAN.encode()) + flipped(lzma.compress(b"1,0.5\n"), 28)),
        ("a.zst", zstd_with_checksum(CLEAN.encode())),
        (
            "a.parquet",
            parquet({"label": Y, "score": P}, compression=None, write_page_checksum=True).replace(
                struct.pack("d", 0.6), struct.pack("d", 0.8)
            ),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_that_only_a_checksum_shows(run, name, content):
    error = run(f"eval {name} {COLUMNS}", {name: content}, fails=True)
    assert error.startswith(f"error: {name}: ")
    assert any(word in error.lower() for word in ("crc", "checksum", "corrupt", "invalid"))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_joined_end_to_end(run, suffix, module):
    content = module.compress(CLEAN.encode()) + module.compress(CLEAN.encode() * 40_000)
    assert run(f"eval a.{suffix} {COLUMNS} --json", {f"a.{suffix}": content})["count"] == 160_004


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("suffix", ["txt", "gz"])
@pytest.mark.parametrize(
    "text",
    [
        't|label|score\n"open|1|0.9\nb|0|0.25\nclose"|1|0.6\nd|0|0.7\n',
        'label|score|t\n1|0.9|a\n0|0.25|"open\n1|0.6|12"\n0|0.7|d\n',
        'a|b|label|score|w\nx|x|1|0.9|1\n"open|close"|0|0.25|1\nx|x|1|0.6|1\nx|x|0|0.7|1\n',
        'label|score|"t\n1|0.9|a\n0|0.25|b"\n1|0.6|c\n0|0.7|d\n',
        't|label|score\nx|1|0.9\n"Hi" she said|0|0.25\nx|1|0.6\nx|0|0.7\n',
    ],
)
def test_stray_quotes(run, text, suffix, separator):
    content = text.replace("|", separator).encode()
    files = {f"a.{suffix}": gzip.compress(content) if suffix == "gz" else content}
    line = f"eval a.{suffix} {COLUMNS} --json"
    assert "--no-quotes" in run(line, files, fails=True)
    assert run(f"{line} --no-quotes") == printed(EXPECTED)


@pytest.mark.parametrize("title", ['"Report\n', '"Report\nof\nMarch",,\n', "Report\r\n", "a\rb\n"])
def test_a_title_takes_no_rows_with_it(run, title):
    assert run(f"eval a {COLUMNS} --json", {"a": title + CLEAN}) == printed(EXPECTED)


def test_real_quotes_are_not_taken_for_stray_ones(run):
    text = 'label,score,t\n1,0.9,"Hi,\nwell, yes, no"\n0,0.25,"a,b"\n1,0.6,"\n\n"\n0,0.7,"{}"\n'
    assert run(f"eval a {COLUMNS} --json", {"a": text}) == printed(EXPECTED)
    table_in_a_cell = {"a": text.replace("{}", "a\n1,0.5,b")}
    assert run(f"eval a {COLUMNS} --json --quotes", table_in_a_cell) == printed(EXPECTED)


def test_the_decimal_mark_is_that_of_most_numbers_and_of_the_neighbours(run):
    line = f"eval a {COLUMNS} --weight w --json"
    german = "label;score;w\n1;0,9;1.000\n0;0,7;250\n"
    assert run(line, {"a": german})["accuracy"] == 1000 / 1250
    one_stray = "label;score;w\n0;0.7;0,5\n1;0.9;1.250\n1;0.9;0.125\n1;0.9;0.125\n"
    assert run(line, {"a": one_stray})["accuracy"] == 1.5 / 2


def test_a_declared_negative_label_is_not_missing(run):
    line = f"eval a {COLUMNS} --pos-label spam --neg-label none --missing omit --json"
    text = CLEAN.replace("1,", "Spam,").replace("0,", "None,")
    assert run(line, {"a": text}) == printed(EXPECTED)


@pytest.mark.parametrize(
    ("cells", "way_out", "start"),
    [
        ("2016 2017", "%Y", "2016-01-01"),
        ("2016 0 2017", "%Y", None),
        ("202603 202604", "%Y%m", "2026-03-01"),
        ("2026063 2026064", "PATTERN", None),
        ("260304 260305", "PATTERN", None),
        ("4032026 25032026", "PATTERN", None),
        ("33000 33001", "excel", "1990-05-07"),
    ],
)
@pytest.mark.parametrize("kind", [str, int, float])
def test_numbers_from_the_calendar_are_not_epoch_seconds(run, cells, way_out, start, kind):
    times = list(map(kind, cells.split()))
    files = {"a": parquet({"label": Y[: len(times)], "score": P[: len(times)], "t": times})}
    line = f"eval a {COLUMNS} --time t --every 1d --json"
    assert f"--time-format {way_out} " in run(line, files, fails=True)
    if start:
        assert run(f"{line} --time-format {way_out}")["periods"][0]["start"][:10] == start


@pytest.mark.parametrize(
    "kind", [pa.date32(), pa.timestamp("ms"), pa.timestamp("ns"), pa.timestamp("us", "Asia/Tokyo")]
)
def test_times_that_have_a_type(run, kind):
    times = pa.array([1772582400, None], pa.timestamp("s")).cast(kind)
    rows = pa.table({"label": Y[:2], "score": P[:2], "t": times})
    line = f"eval a {COLUMNS} --time t --every 1h --json"
    assert run(line, {"a": parquet(rows[:1])})["periods"][0]["start"][:13] == "2026-03-04T00"
    assert "row 2 holds no time" in run(line, {"a": parquet(rows)}, fails=True)


def test_seconds_since_a_start_may_pass_through_such_numbers(run):
    files = {
        "a": csv({"label": Y * 2, "score": P * 2, "t": [0, 1, 2, 3, 4, 2016, 46085, 20260304]})
    }
    periods = run(f"eval a {COLUMNS} --time t --every 365d --json", files)["periods"]
    assert [(period["start"][:4], period["count"]) for period in periods] == [("1970", 8)]


def test_the_order_of_day_and_month_may_be_proven_late_but_not_both_ways(run):
    line = f"eval a {COLUMNS} --time t --every 1d --json"
    text = "label,score,t\n" + "1,0.9,03/04/2026\n" * 5000 + "1,0.9,03/25/2026\n"
    assert run(line, {"a": text})["periods"][0]["start"][:10] == "2026-03-04"
    assert "the month first" in run(line, {"a": text + "1,0.9,25/03/2026\n"}, fails=True)
    mostly = text + "1,0.9,03/26/2026\n1,0.9,25/03/2026\n"
    assert "row 5003 holds '25/03/2026', which is day-first" in run(line, {"a": mostly}, fails=True)
