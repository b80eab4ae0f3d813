import curated
import numpy as np
import oracle
import pytest
import tiny

from nearfield.core.curation.order.path import greedy_path, with_copies
from nearfield.storage import open_result


def plain_path(neighbors, scores):
    edges = [{} for _ in neighbors]
    for row, (others, cosines) in enumerate(zip(neighbors.tolist(), scores.tolist(), strict=True)):
        for other, cosine in zip(others, cosines, strict=True):
            if other >= 0:
                edges[row][other] = edges[other][row] = cosine
    left, path, jumps = set(range(len(edges))), [], -1
    while left:
        near = left & edges[path[-1]].keys() if path else ()
        jumps += not near
        path.append(
            max(near, key=edges[path[-1]].get)
            if near
            else min(left, key=lambda n: (len(edges[n]), n))
        )
        left.remove(path[-1])
    return path, jumps


@pytest.mark.parametrize("memory", [100, 1 << 30])
def test_the_path_is_the_greedy_one(memory, tmp_path):
    vectors, _ = tiny.topical_vectors(500)
    cosines = oracle.cosines(vectors, vectors, range(500), range(500)).astype(np.float32)
    neighbors = np.argsort(-cosines)[:, :5]
    neighbors[::7, 2:] = -1
    scores = oracle.scores_of(cosines, neighbors)
    path, jumps = greedy_path(neighbors, scores, memory, tmp_path)
    assert (path.tolist(), jumps) == plain_path(neighbors, scores)


@pytest.mark.parametrize("sizes", [[1] * 500, [3], [400, 1, 1], [2] * 100 + [9] * 5])
def test_copies_lie_as_far_apart_as_they_can(sizes):
    path = np.random.default_rng(0).permutation(500)
    heads = np.r_[np.arange(500), np.repeat(np.arange(len(sizes)), sizes)]
    order = with_copies(path, np.arange(500, len(heads)), heads[500:])
    assert sorted(order) == list(range(len(heads))) and (order[order < 500] == path).all()
    for head, size in enumerate(sizes):
        assert np.diff(np.flatnonzero(heads[order] == head)).min() >= min(32, 1000 // size)
    if len(sizes) == 500:  # a mirror is as well ordered as its original
        assert (order[500:] - 500 == path).all()


def test_every_document_is_written_once_and_the_cosines_are_true(
    curate, knn, tiny_flags, tmp_path, small_parts, written
):
    originals = tiny.documents(200)
    texts = {"empty": ""} | originals | {f"{n}'": originals[n].upper() for n in list(originals)[:5]}
    summary = curate("order", texts, *tiny_flags).json
    given, order = (
        (tmp_path / "corpus.jsonl").read_bytes().splitlines(),
        curated.ids(tmp_path / "out"),
    )
    assert sorted(curated.lines(tmp_path / "out")) == sorted(given) and order[-1] == "empty"
    assert (summary["documents"], summary["kept"], summary["copies"]) == (206, 206, 5)
    assert summary["shards"] > 1
    assert all(abs(order.index(n) - order.index(n[:-1])) > 90 for n in texts if n[-1] == "'")
    written.clear()
    assert curate("order", texts, *tiny_flags).json["cosine"] == summary["cosine"] and not written

    assert knn(tmp_path / "corpus.jsonl", tmp_path / "chunks").code == 0
    chunks = open_result(tmp_path / "chunks")
    vectors, owners = (
        oracle.all_vectors(chunks).astype(float),
        np.array(oracle.document_ids(chunks)),
    )
    for key, names in (("cosine", order[:-1]), ("input_cosine", list(texts)[1:])):
        pooled = oracle.unit([vectors[owners == name].mean(axis=0) for name in names])
        assert summary[key] == pytest.approx(
            (pooled[1:] * pooled[:-1]).sum(axis=1).mean(), abs=1e-3
        )
    assert summary["cosine"] > max(summary["input_cosine"], summary["random_cosine"])


@pytest.mark.parametrize("texts", [{"a": "one"}, {"a": "one", "b": "One", "c": "ONE"}])
def test_a_corpus_too_small_to_order(texts, curate, tiny_flags, tmp_path):
    assert curate("order", texts, *tiny_flags).json["adjacent_copies"] == len(texts) - 1
    assert sorted(curated.ids(tmp_path / "out")) == list(texts)
