"""Conditions on records' fields."""

import json
import random
from datetime import date

import curated
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearfield.core.curation.filter.parsing import connect

RECORDS = [
    {"score": 3, "zip": "01234", "meta": {"site": "a.org", "n": 1}, "tags": ["x", "y"]}
    | {"day": "2023-05-01", "ok": True, "mixed": 5},
    {"score": "10", "zip": "1234", "meta": None, "tags": []}
    | {"day": "2024-01-01T00:30:00+02:00", "ok": "false", "mixed": "n/a"},
    {"score": 2.5, "zip": 77, "meta": {"site": "b.org", "n": "7"}, "tags": ["y"]}
    | {"day": "", "ok": False, "mixed": None},
    {"score": ""},
]


def write(path, records):
    rows = ({"id": str(n), "text": f"Text {n}."} | one for n, one in enumerate(records))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def where(curate, tmp_path):
    source = write(tmp_path / "records.jsonl", RECORDS)
    return lambda condition, source=source: curate("filter", source, "--where", condition)


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("score >= 3", "01"),
        ("Score > 2 AND score < 5", "02"),
        ("coalesce(score, 0) < 3", "23"),
        ("zip = '01234'", "0"),
        ("zip = 1234", "01"),
        ("zip LIKE '%7' OR score = 10", "12"),
        ("meta.site IN ('a.org', 'c.org')", "0"),
        ("meta.site <> 'a.org'", "2"),
        ("meta.n > score", "2"),
        ("meta.site IS NULL", "13"),
        ("'y' IN tags AND len(tags) = 1", "2"),
        ("list_contains(tags, 'x')", "0"),
        ("day >= '2024'", "1"),
        ("year(day) = 2023 AND score > 0", "01"),
        ("day > DATE '2023-06-01'", "1"),
        ("NOT ok", "12"),
        ("mixed = 'n/a'", "1"),
        ("TRY_CAST(mixed AS DOUBLE) > 3", "0"),
        ("text LIKE '%2.' -- a comment", "2"),
    ],
)
def test_a_condition_keeps_what_it_says(where, tmp_path, condition, kept):
    assert where(condition).json["kept"] == len(kept)
    assert curated.ids(tmp_path / "out") == list(kept)


def test_a_removal_has_the_values_and_tells_false_from_null(where, tmp_path):
    assert where("score >= 3").json["reasons"] == {"where": 1, "where.null": 1}
    rows = [(r["line"], r["reason"], r["fields"]) for r in curated.removed(tmp_path / "out")]
    assert rows == [(3, "where", '{"score": 2.5}'), (4, "where.null", '{"score": ""}')]


def test_tables_have_numbers_and_dates(where, tmp_path):
    (table := tmp_path / "a.csv").write_text("text,up,down\na,10,9\nb,9,10\nc,,1\n")
    assert where("up > down", table).json["reasons"] == {"where": 1, "where.null": 1}
    assert [row["line"] for row in curated.removed(tmp_path / "out")] == [3, 4]
    days = {"text": ["a", "b", "c"], "day": [date(2020, 1, 1), date(2024, 2, 1), None]}
    pq.write_table(pa.table(days), table := tmp_path / "a.parquet")
    for condition in ("day = '2024-02-01'", "month(day) = 2", "day::DATE > '2021-01-01'"):
        assert where(condition, table).json["kept"] == 1
        assert [row["line"] for row in curated.removed(tmp_path / "out")] == [1, 3]


def test_a_record_is_judged_whatever_its_neighbours_hold(where, tmp_path, small_parts):
    rng, big = random.Random(0), 2**53
    values = [rng.choice([big, big + 1, str(big + 1), 0.5, "1e20", None, ""]) for _ in range(2000)]
    assert where(f"n > {big}", write(tmp_path / "n.jsonl", [{"n": n} for n in values])).code == 0
    kept = [str(row) for row, n in enumerate(values) if n in (big + 1, str(big + 1), "1e20")]
    assert curated.ids(tmp_path / "out") == kept


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        ("score >", "is not SQL"),
        ("score > 1 ORDER BY 1", "one condition"),
        ("score > 1; SELECT 1", "one condition"),
        ("score IN (SELECT 1)", "subquery"),
        ("score > avg(score)", "aggregate"),
        ("score > row_number() OVER ()", "window"),
        ("score > random()", "random()"),
        ("day > now()", "now()"),
        ("nonsense(score)", "nonsense"),
        ("meta['site'] = 'a.org'", "meta.site"),
        ("1 = 1", "names no field"),
    ],
)
def test_a_bad_condition_is_refused_before_any_work(where, tmp_path, condition, said):
    where(condition).refused("--where", said)
    assert not (tmp_path / "out").exists()


def test_a_field_or_a_value_that_cannot_be_meant_is_named(where):
    where("scroe > 1 OR score > 1").refused("'scroe'")
    where('zip = "x"').refused("'x'", "single quotes")
    where("mixed > 3").refused("records.jsonl, line 2", "n/a", "TRY_CAST")


def test_its_database_has_no_files_and_stays_so(tmp_path):
    (own := tmp_path / "own.csv").write_text("a\n1\n")
    for query in (f"FROM read_csv('{own}')", f"COPY (SELECT 1) TO '{own}'"):
        with pytest.raises(Exception, match="disabled by configuration"):
            connect().execute(query)
    with pytest.raises(Exception, match="locked"):
        connect().execute("SET autoload_known_extensions = true")
