"""Kept fields, exclusion by a field, and exports that join with the user's own data."""

import json

import duckdb
import numpy as np
import oracle
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny

from nearfield.storage import open_result

pytestmark = pytest.mark.usefixtures("direct")
ROWS = [
    {
        "id": name,
        "text": text,
        "meta": {"site": f"s{n % 4}"},
        "score": n / 2,
        "tags": ["a"] * (n % 2),
    }
    for n, (name, text) in enumerate(tiny.documents(20).items())
]
VECTORS, GROUPS = tiny.topical_vectors(300)


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def exported(cli, tmp_path):
    def run(folder, format="parquet"):
        written = cli(
            "export",
            tmp_path / folder,
            "--format",
            format,
            "--to",
            tmp_path / "e.parquet",
            "--json",
        )
        rows = pq.read_table(tmp_path / "e.parquet").to_pylist()
        assert written.json["rows"] == len(rows)
        return rows

    return run


def sites(result):
    chunks = map(result.chunk, range(len(result)))
    return [chunk.fields["meta.site"] or chunk.document_id for chunk in chunks]


def test_fields_come_back_everywhere(knn, cli, exported, tmp_path):
    source, out = write(tmp_path / "c.jsonl", ROWS), tmp_path / "map"
    assert knn(source, out).code == 0
    summary = knn(source, out, "--keep-fields", "meta.site, score,tags").json
    assert (summary["embedded"], summary["reused_rows"]) == (0, summary["chunks"])
    shown, given = cli("show", out, 9, "--json").json, {row["id"]: row for row in ROWS}
    for chunk in (shown, *shown["neighbors"]):
        row = given[chunk["document_id"]]
        assert chunk["fields"] == {
            "meta.site": row["meta"]["site"],
            "score": row["score"],
            "tags": row["tags"],
        }
    assert "meta.site: s" in cli("show", out, 9).out
    assert all(row["field_score"] == given[row["document_id"]]["score"] for row in exported("map"))
    result, edges = open_result(out), exported("map", "edges")
    assert [edge["neighbor_chunk_id"] for edge in edges] == result.neighbors.reshape(-1).tolist()
    assert [edge["score"] for edge in edges] == result.scores.reshape(-1).tolist()
    joined = duckdb.sql(
        f"""select count(*) from '{tmp_path}/e.parquet' e join read_json('{source}') c
        on e.neighbor_document_id = c.id where rank = 1 and c.meta.site = e."neighbor_meta.site" """
    )
    assert joined.fetchall() == [(len(result),)]
    knn(source, out, "--keep-fields", "stie").refused("stie")


def test_exclude_by_holds_through_an_edit_of_the_field_alone(knn, cli, tmp_path):
    out, moved = tmp_path / "map", [{**ROWS[0], "meta": {"site": "s1"}}, {**ROWS[1], "meta": None}]
    for rows in (ROWS, [*moved, {**ROWS[2], "meta": {"site": None}}, *ROWS[3:]]):
        summary = knn(write(tmp_path / "c.jsonl", rows), out, "--exclude-by", "meta.site").json
        result = open_result(out)
        oracle.assert_exact_result(result, sites(result), sites(result))
        assert cli("gc", out).code == cli("verify", out).code == 0
    assert (
        summary["embedded"] == 0 < summary["reused_rows"]
        and "no 'meta.site': 2" in summary["warnings"][0]
    )


def test_exclude_by_across_a_database(knn, index, tmp_path):
    source, flags = (
        write(tmp_path / "c.jsonl", ROWS[:8]),
        ("--database", tmp_path / "db", "--exclude-by", "meta.site"),
    )
    assert index(database := write(tmp_path / "db.jsonl", ROWS[5:]), tmp_path / "db").code == 0
    knn(source, tmp_path / "map", *flags).refused("--keep-fields meta.site")
    assert index(database, tmp_path / "db", "--keep-fields", "meta.site").code == 0
    assert knn(source, tmp_path / "map", *flags).code == 0
    result = open_result(tmp_path / "map")
    oracle.assert_exact_result(result, sites(result), sites(result.database))


def test_no_document_finds_itself_under_another_value(knn, index, tmp_path):
    db, out = tmp_path / "db", tmp_path / "map"
    assert index(write(tmp_path / "db.jsonl", ROWS), db, "--keep-fields", "meta.site").code == 0
    flags, moved = ("--database", db, "--exclude-by", "meta.site"), {"meta": {"site": "new"}}
    source = write(tmp_path / "c.jsonl", [ROWS[0], ROWS[1] | moved])
    knn(source, out, *flags).refused("find itself", ROWS[1]["id"])
    assert not list(out.glob("vectors/*"))
    write(source, [ROWS[0], ROWS[1] | moved | {"id": "mirror"}])
    [warning] = knn(source, out, *flags).json["warnings"]
    assert "under another id and 'meta.site' in the database: 1." in warning


@pytest.mark.parametrize("flags", [(), ("--stride", 5, "--append-eod")])
def test_a_span_is_the_chunks_very_text(flags, index, exported, tmp_path):
    texts = tiny.documents(3) | {"wide": "naïve 漢字かな 👍🏽 text, " * 9, "empty": ""}
    source = tiny.write_corpus(tmp_path / "c.jsonl", texts)
    assert index(source, tmp_path / "index", *flags).code == 0
    source.unlink()
    for row in exported("index"):
        assert texts[row["document_id"]][row["char_start"] : row["char_end"]] == row["text"]


@pytest.mark.parametrize("kind", ["word pieces", "sentence pieces"])
def test_spans_under_other_tokenizers(kind, index, model, exported, tmp_path, caplog):
    tokenizer = model if kind == "word pieces" else tiny.sentencepiece_model(tmp_path)
    texts = {name: text.replace(" ", "  ", 9) for name, text in tiny.documents(5).items()}
    texts["accents"] = f"a é ü {texts['doc-0-1']}"
    source = tiny.write_corpus(tmp_path / "c.jsonl", texts)
    assert index(source, tmp_path / "index", "--tokenizer", tokenizer).code == 0
    rows = exported("index")
    for name, text in texts.items():
        spans = [
            text[row["char_start"] : row["char_end"]] for row in rows if row["document_id"] == name
        ]
        assert "".join("".join(spans).split()) == "".join(text.split())
    source.unlink()
    assert exported("index")[0]["char_start"] is None and "no character span" in caplog.text


@pytest.mark.parametrize("with_ids", [True, False])
def test_keys_survive_updates(with_ids, index, exported, tmp_path):
    texts, found = tiny.documents(9) | {"echo": "a type of object, " * 40}, []
    for version in (
        texts,
        {"new": "one more", "twin": texts["echo"]} | dict(reversed(texts.items())),
    ):
        rows = [
            {"text": text} | ({"id": name} if with_ids else {}) for name, text in version.items()
        ]
        assert index(write(tmp_path / "c.jsonl", rows), tmp_path / "index").code == 0
        rows = exported("index")
        found.append({row["chunk_key"]: (row["text"], row["char_start"]) for row in rows})
        assert len(found[-1]) == len(rows)
    assert found[0].items() < found[1].items()


@pytest.mark.parametrize("as_folder", [True, False])
@pytest.mark.parametrize("grouped", [True, False])
def test_neighbors_in_a_database_with_ids(as_folder, grouped, cli, exported, tmp_path):
    flags = [
        "--id-column",
        "sku",
        "--devices",
        "cpu",
        *(["--group-column", "shop"] if grouped else []),
    ]
    for name, rows in (("q", slice(0, 50)), ("db", slice(25, 300))):
        columns = {
            "v": list(VECTORS[rows]),
            "sku": np.arange(300)[rows] + 1000,
            "shop": GROUPS[rows],
        }
        pq.write_table(pa.table(columns), tmp_path / f"{name}.parquet")
    database = tmp_path / "db.parquet"
    if as_folder:
        assert cli("neighbors", database, "--out", database := tmp_path / "db", *flags).code == 0
    for _ in range(2):
        assert (
            cli(
                "neighbors",
                tmp_path / "q.parquet",
                "--database",
                database,
                "--out",
                tmp_path / "map",
                *flags,
            ).code
            == 0
        )
        assert cli("gc", tmp_path / "map").code == cli("verify", tmp_path / "map").code == 0
    groups = (GROUPS[:50], GROUPS[25:]) if grouped else ([0] * 50, [1] * 275)
    oracle.assert_exact_result(open_result(tmp_path / "map"), *groups)
    for edge in exported("map", "edges"):
        assert (edge["sku"], edge["neighbor_sku"]) == (
            1000 + edge["chunk_id"],
            1025 + edge["neighbor_chunk_id"],
        )


def test_a_database_that_does_not_fit(neighbors, tmp_path):
    np.save(tmp_path / "narrow.npy", VECTORS[:, :5])
    neighbors(VECTORS, None, "--database", tmp_path / "narrow.npy").refused("32 dimensions")
    neighbors(VECTORS, GROUPS, "--database", tmp_path / "vectors.npy").refused("--database-groups")
    neighbors(VECTORS, None, "--id-column", "id").refused("Parquet")


def test_each_tokens_document_and_position(built, cli, tmp_path):
    from nearfield.core.retrieval import RetrievalDataset

    result = open_result(built)
    assert cli("export", built, "--format", "nemo", "--to", tmp_path).code == 0
    files = tmp_path / "train", tmp_path / "db", tmp_path / "knn.idx"
    expected = []
    for name in dict.fromkeys(owners := oracle.document_ids(result)):
        tokens = np.concatenate(
            [result.tokens(n) for n, owner in enumerate(owners) if owner == name]
        )
        expected += [(int(name.rpartition("-")[2]), *one) for one in enumerate(tokens.tolist())]
    for dataset in (
        RetrievalDataset(result, 80, with_documents=True),
        RetrievalDataset.from_nemo(*files, 80, with_documents=True),
    ):
        names = "document_ids", "position_ids", "tokens", "tokens_mask"
        found = [
            row
            for sample in dataset
            for row in zip(*(sample[n].tolist() for n in names), strict=True)
        ]
        assert [row[:3] for row in found if row[3]] == expected
        assert {row[:2] for row in found if not row[3]} == {(-1, -1)}
    assert "document_ids" not in RetrievalDataset(result, 80)[0]
