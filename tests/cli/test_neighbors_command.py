import numpy as np
import oracle
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny

from nearfield.core.retrieval.vectors import vector_import
from nearfield.storage import open_result

pytestmark = pytest.mark.usefixtures("direct")
VECTORS, GROUPS = tiny.topical_vectors(300)
NAMES = np.array([f"group {(number * 7) % 31}" for number in range(300)])


@pytest.mark.parametrize(
    ("vectors", "groups"),
    [
        (VECTORS, GROUPS),
        (VECTORS.astype(np.float16), None),
        (np.asfortranarray(VECTORS.astype(">f8") * 1e200), NAMES),
        (VECTORS, (GROUPS[:, None] - 5.0) * 2**40),
    ],
)
def test_own_vectors(neighbors, tmp_path, monkeypatch, vectors, groups):
    monkeypatch.setattr(vector_import, "_PIECE_VALUES", 32 * 70)
    summary = neighbors(vectors, groups).json
    assert (summary["empty_slots"], summary["recall"]) == (0, 1)
    result = open_result(tmp_path / "map")
    np.testing.assert_allclose(oracle.all_vectors(result), oracle.unit(VECTORS), atol=1e-3)
    labels = np.arange(300) if groups is None else groups.reshape(-1)
    oracle.assert_exact_result(result, labels, labels)


def test_parquet_in_and_out(cli, tmp_path):
    source, out = tmp_path / "in.parquet", tmp_path / "map"
    pq.write_table(pa.table({"name": NAMES, "a": list(VECTORS), "b": list(VECTORS)}), source)
    cli("neighbors", source, "--out", out).refused("--vector-column", "'a', 'b'")
    flags = ["--vector-column", "b", "--group-column", "name", "--devices", "cpu"]
    assert cli("neighbors", source, "--out", out, *flags).code == 0
    oracle.assert_exact_result(open_result(out), NAMES, NAMES)
    assert cli("export", out, "--to", tmp_path / "out.parquet").code == 0
    table = pq.read_table(tmp_path / "out.parquet")
    assert table.column_names == ["chunk_id", "document_id", "neighbors", "scores"]
    assert table["document_id"].to_pylist() == NAMES.tolist()
    assert NAMES[3] in cli("show", out, 3).out
    cli("search", out, "text").refused("bare vectors")


def spoilt(row, value):
    vectors = VECTORS.copy()
    vectors[row] = value
    return vectors


@pytest.mark.parametrize(
    ("vectors", "groups", "words"),
    [
        (spoilt((17, 3), np.nan), None, ["row 17", "NaN"]),
        (spoilt((299, 0), np.inf), None, ["row 299", "infinity"]),
        (spoilt(5, 0), None, ["row 5", "zeros"]),
        (VECTORS[0], None, ["shape (32,)"]),
        (VECTORS[:0], None, ["shape (0, 32)"]),
        (VECTORS.reshape(10, 30, 32), None, ["shape (10, 30, 32)"]),
        (VECTORS.astype(object), None, ["Cannot read"]),
        (VECTORS.astype(complex), None, ["complex"]),
        (VECTORS, GROUPS[1:], ["(299,)", "300"]),
        (VECTORS, GROUPS / 2, ["row 10", "whole number"]),
    ],
)
def test_bad_arrays(neighbors, vectors, groups, words):
    neighbors(vectors, groups).refused(*words)


@pytest.mark.parametrize("row", [[1.0], None, [1.0, None]])
def test_bad_parquet_rows(cli, tmp_path, row):
    pq.write_table(pa.table({"v": [[1.0, 2.0]] * 600 + [row]}), tmp_path / "in.parquet")
    cli("neighbors", tmp_path / "in.parquet", "--out", tmp_path / "map").refused("row 600")


def test_files_that_are_not_arrays(cli, tmp_path):
    np.savez(tmp_path / "many.npz", VECTORS)
    np.save(tmp_path / "cut.npy", VECTORS)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-8])
    for name, words in {"many.npz": "numpy.save", "cut.npy": "Cannot read", "no": "exist"}.items():
        cli("neighbors", tmp_path / name, "--out", tmp_path / "map").refused(name, words)


def test_vectors_and_corpora_do_not_share_a_folder(neighbors, knn, corpus, tmp_path):
    assert neighbors(VECTORS, None).code == 0
    knn(corpus, tmp_path / "map").refused("bare vectors")
    knn(corpus, tmp_path / "other", "--database", tmp_path / "map").refused("bare vectors")
