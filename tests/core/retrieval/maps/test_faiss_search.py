import re
import shutil

import faiss
import numpy as np
import oracle
import pytest
from test_clustered_search import GROUPS, VECTORS

from nearfield.core.retrieval.maps import faiss_method as faiss_method
from nearfield.core.search.faiss import indexes
from nearfield.core.search.faiss.indexes import default_factory, set_probes
from nearfield.storage import open_result

pytestmark = pytest.mark.usefixtures("direct")
UNIT = oracle.unit(VECTORS).astype(np.float32)


def trained(factory, vectors=UNIT):
    index = faiss.index_factory(vectors.shape[1], factory)
    index.train(vectors)
    return index


@pytest.mark.parametrize(
    "factory", [None, "PCA24,IVF32,SQ8", "IVF64_HNSW8,Flat", "HNSW8", "IDMap,Flat", "LSHrt"]
)
def test_any_factory_meets_the_target(neighbors, tmp_path, factory):
    flags = ["--faiss-factory", factory] if factory else ["--search", "faiss"]
    summary = neighbors(VECTORS, GROUPS, *flags, "--recall", 0.9).json
    assert re.match(factory or r"IVF\d+,PQ16x4fs", summary["search_effort"])
    assert oracle.true_recall(tmp_path / "map", GROUPS) >= 0.9


def test_training_is_seeded(neighbors):
    flags = ["--search", "faiss", "--seed"]
    runs = [neighbors(VECTORS, None, *flags, seed, out=f"{n}") for n, seed in enumerate((1, 1, 2))]
    one, same, other = (run.json["snapshot"] for run in runs)
    assert one == same != other


@pytest.mark.parametrize("rows", [1, 40])
def test_tiny_inputs(neighbors, tmp_path, rows):
    assert neighbors(VECTORS[:rows], None, "--search", "faiss").code == 0
    oracle.assert_exact_result(open_result(tmp_path / "map"))


@pytest.mark.parametrize("memory", [1 << 30, 400_000])
def test_shards_that_are_loaded_together_or_in_turn(neighbors, tmp_path, monkeypatch, memory):
    monkeypatch.setattr(faiss_method, "_MAX_SHARD_ROWS", 900)
    monkeypatch.setattr(
        "nearfield.core.compute.working_memory.default_memory", lambda available: memory
    )
    assert neighbors(VECTORS, GROUPS, "--faiss-factory", "IVF32,Flat").code == 0
    assert oracle.true_recall(tmp_path / "map", GROUPS) >= 0.95


def test_nprobe_reaches_through_wrappers_and_shards():
    parts = [trained(factory) for factory in ("PCA8,IVF16,Flat,RFlat", "IDMap,IVF16,Flat")]
    shards = faiss.IndexShards(32)
    for part in parts:
        shards.add_shard(part)
    set_probes(shards, 7)
    assert [faiss.extract_index_ivf(part).nprobe for part in parts] == [7, 7]


def test_rows_left_short_are_fetched_deeper(neighbors, tmp_path, monkeypatch):
    # Each row's 200 nearest are of its own group.
    vectors, groups = np.repeat(VECTORS[:10], 200, axis=0) + 0.01 * VECTORS[:2000], GROUPS // 20
    monkeypatch.delattr("nearfield.core.retrieval.maps.merging.search_rows")  # which fills exactly
    assert neighbors(vectors, groups[:2000], "--faiss-factory", "Flat").json["empty_slots"] == 0
    assert oracle.recall_as_given(tmp_path / "map", vectors, groups[:2000]) == 1


@pytest.mark.parametrize("filled", [True, False])
def test_an_existing_index(neighbors, tmp_path, filled):
    index = trained("IVF32,Flat")
    index.add(UNIT if filled else UNIT[:0])
    faiss.write_index(index, str(tmp_path / "given.index"))
    assert neighbors(VECTORS, GROUPS, "--faiss-index", tmp_path / "given.index").code == 0
    assert oracle.true_recall(tmp_path / "map", GROUPS) >= 0.95


def test_a_recall_out_of_reach_fails_with_the_figure(neighbors, tmp_path):
    earlier = neighbors(VECTORS, GROUPS).json["snapshot"]
    outcome = neighbors(VECTORS, GROUPS, "--faiss-factory", "PCA1,Flat", "--recall", 0.99)
    assert outcome.code == 1
    assert (
        0.2
        < float(re.search(r"cannot reach --recall 0.99.* reached (\S+)\.", outcome.err)[1])
        < 0.99
    )
    assert open_result(tmp_path / "map").snapshot == earlier


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--faiss-factory", "Nonsense"], "Faiss rejects"),
        (["--faiss-factory", "IVF4,PQ7"], "32 dimensions"),
        (["--faiss-factory", "IVF4096,Flat"], "at least 4,096 vectors"),
        (["--faiss-factory", "IVF2,PQ8"], "at least 256 vectors"),
        (["--faiss-factory", "PCA64,Flat"], "PCA"),
        (["--faiss-factory", "PCA16,PCA24,Flat"], "PCA cannot widen 16 to 24"),
        (["--faiss-factory", "ITQ64,LSH"], "ITQ cannot widen"),
        (["--faiss-factory", "OPQ7,IVF2,Flat"], "7 parts do not divide 32"),
        (["--faiss-factory", "IDMap,OPQ4_18,Flat,RFlat"], "4 parts do not divide 18"),
        (["--faiss-index", "absent"], "not a file"),
        (["--faiss-index", "corpus.jsonl"], "Cannot read the Faiss index"),
        (["--faiss-index", "narrow"], "8 dimensions"),
        (["--faiss-index", "few"], "holds 5 vectors"),
    ],
)
def test_what_faiss_would_reject_is_caught_first(knn, corpus, tmp_path, monkeypatch, flags, words):
    monkeypatch.chdir(tmp_path)
    few = faiss.IndexFlatIP(32)
    few.add(UNIT[:5])
    faiss.write_index(few, "few")
    faiss.write_index(faiss.IndexFlatIP(8), "narrow")
    knn(corpus, tmp_path / "map", *flags).refused(words)
    assert not (tmp_path / "map" / "vectors").exists()


@pytest.mark.parametrize("flags", [[], ["--search", "faiss"]])
def test_stock_faiss_reads_a_moved_export(neighbors, cli, tmp_path, flags):
    assert neighbors(VECTORS, None, *flags).code == 0
    assert cli("export", tmp_path / "map", "--format", "faiss", "--to", tmp_path / "a").code == 0
    shutil.rmtree(tmp_path / "map")
    index = faiss.read_index(str((tmp_path / "a").rename(tmp_path / "b")))
    assert index.ntotal == len(UNIT)
    found = index.search(UNIT, 10 if flags else 1)[1]  # compressed codes rank roughly
    assert (found == np.arange(len(UNIT))[:, None]).any(axis=1).mean() > 0.99
    assert not flags or faiss.extract_index_ivf(index).nprobe > 1


@pytest.fixture
def gpus(monkeypatch):
    """Faiss's GPU calls are stand-ins here: this records what is asked of them, with no GPU."""
    asked = []

    def copy(resources, index, co, gpus):
        if isinstance(index, faiss.IndexHNSW):
            raise RuntimeError("Error in clone_Index: This index type is not implemented on GPU.")
        asked.append((co.shard, co.useFloat16, tuple(zip(gpus, resources, strict=True))))
        return index

    stand_ins = {
        "index_cpu_to_gpu_multiple_py": copy,
        "GpuParameterSpace": faiss.ParameterSpace,
        "GpuMultipleClonerOptions": type("Options", (), {}),
        "StandardGpuResources": object,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(faiss, name, stand_in, raising=False)
    monkeypatch.setattr(faiss_method, "faiss_gpus", lambda job: [1, 2])
    yield asked
    indexes._resources.cache_clear()


def test_gpus_get_float16_shards_that_share_resources(neighbors, gpus, monkeypatch):
    monkeypatch.setattr(faiss_method, "_MAX_SHARD_ROWS", 900)
    assert "fs" not in neighbors(VECTORS, GROUPS, "--search", "faiss").json["search_effort"]
    assert len(gpus) > 2 and all(shard and half for shard, half, _ in gpus)
    assert sorted(gpu for gpu, _ in {pair for _, _, pairs in gpus for pair in pairs}) == [1, 2]
    assert default_factory(10**6, 384, on_gpu=True) == "IVF2000,PQ96np"


def test_a_kind_that_no_gpu_takes_is_refused_first(knn, corpus, tmp_path, gpus):
    knn(corpus, tmp_path / "map", "--faiss-factory", "HNSW8").refused("not implemented on GPU")
    assert not (tmp_path / "map" / "vectors").exists()
