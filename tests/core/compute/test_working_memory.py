"""A GPU with less memory than was planned for, and a default that follows the machine."""

import json
import shutil
from unittest import mock

import numpy as np
import oracle
import posing
import pyarrow.parquet as pq
import pytest
import tiny
import torch

from nearfield.core.compute.devices import spare_memory
from nearfield.core.compute.working_memory import (
    MIB,
    default_memory,
    device_share,
    within_device_memory,
)
from nearfield.core.curation.negatives import mining
from nearfield.core.job.crew import Crew
from nearfield.core.retrieval import nearest
from nearfield.core.retrieval.maps import merging, plan, shards
from nearfield.core.retrieval.maps.clustered import planning
from nearfield.core.retrieval.update import repair
from nearfield.storage import NearfieldError, open_result
from nearfield.tasks import machine

pytestmark = pytest.mark.usefixtures("direct")
GIB = 1 << 30
VECTORS, GROUPS = tiny.topical_vectors(2400)  # 300 kB on a device
GPU = "--devices", posing.NAME
CLUSTERED = "--search", "clustered", "--recall", 0.8


# The device's code has scratch tensors of a least size, which would dwarf these few vectors.
FEW_VECTORS = {"claimed": 2 * MIB, "most_vectors": 200_000}
NEARLY_FULL = {"claimed": 2 * MIB, "free": MIB // 4}


@pytest.fixture
def crowd(card, monkeypatch):
    """The card has less room in the step `name` than it had for the plan, and than it claims."""

    def in_step(module, name, limits):
        step = getattr(module, name)

        def crowded(*arguments):
            beside_the_model = {n: limits[n] + card.used for n in limits.keys() - {"most_vectors"}}
            with mock.patch.multiple(card, **limits | beside_the_model):
                return step(*arguments)

        monkeypatch.setattr(module, name, crowded)

    return in_step


def assert_same_maps(tmp_path):
    oracle.assert_same_map(open_result(tmp_path / "map"), open_result(tmp_path / "crowded"))


@pytest.mark.posing
@pytest.mark.parametrize(
    ("module", "step", "vectors", "flags"),
    [
        (shards, "search_shard", VECTORS, ("--search", "exact")),
        (shards, "search_shard", 300 + VECTORS[:700], ("--search", "exact")),
        (planning, "search_region", VECTORS, CLUSTERED),
    ],
    ids=["exact", "float64", "region"],
)
def test_a_piece_that_does_not_fit_is_split(
    neighbors, card, crowd, tmp_path, module, step, vectors, flags
):
    asked = vectors, GROUPS[: len(vectors)], *GPU, *flags, "--k", 4
    assert not neighbors(*asked).json["warnings"]
    crowd(module, step, FEW_VECTORS if vectors is VECTORS else NEARLY_FULL)
    [warning] = neighbors(*asked, out="crowded").json["warnings"]
    assert card.refusals and "ran out of memory" in warning
    assert_same_maps(tmp_path)


@pytest.mark.posing
@pytest.mark.parametrize(
    ("module", "step", "flags"),
    [
        (shards, "_search_rows", ("--search", "exact")),
        (repair, "_search_both_ways", CLUSTERED),
        (shards, "_search_rows", (*CLUSTERED, "--database", "database.npy")),
    ],
    ids=["named rows", "both ways", "database"],
)
def test_a_repair_that_does_not_fit_is_split(neighbors, card, crowd, tmp_path, module, step, flags):
    np.save(database := tmp_path / "database.npy", VECTORS[::2])
    flags = *GPU, *(database if flag == database.name else flag for flag in flags), "--k", 4
    assert neighbors(VECTORS[:1400], None, *flags).code == 0
    shutil.copytree(tmp_path / "map", tmp_path / "crowded")
    roomy = neighbors(VECTORS, None, *flags).json
    crowd(module, step, FEW_VECTORS)
    assert neighbors(VECTORS, None, *flags, out="crowded").json["reused_rows"] > 1000
    assert roomy["reused_rows"] > 1000 and card.refusals
    assert_same_maps(tmp_path)


@pytest.mark.posing
def test_negatives_that_do_not_fit_are_split(curate, model, card, crowd, tmp_path):
    texts = list(tiny.documents(400, words=(8, 14)).values())
    pairs = zip(texts[::2], texts[1::2], strict=True)
    lines = (json.dumps({"query": query, "positive": text}) for query, text in pairs)
    (source := tmp_path / "pairs.jsonl").write_text("\n".join(lines))
    assert curate("negatives", source, "--model", model, *GPU).code == 0
    crowd(mining, "_mine_rows", NEARLY_FULL)
    assert curate("negatives", source, "--model", model, *GPU, out="crowded").code == 0
    roomy, crowded = (pq.read_table(tmp_path / n / "negatives.parquet") for n in ("out", "crowded"))
    assert card.refusals and len(roomy) > 200 and crowded == roomy


@pytest.mark.posing
def test_nearest_on_a_crowded_card(card):
    vars(card).update(FEW_VECTORS)
    vectors = oracle.unit(VECTORS[:1800]).astype(np.float16)
    found = nearest(vectors, 4, device=posing.NAME)
    cosines = oracle.cosines(vectors, vectors, range(1800), range(1800))
    assert card.refusals and oracle.recall(found.ids, cosines) > 0.995


@pytest.mark.posing
def test_a_full_card_is_named_and_other_errors_pass(card):
    card.free = 0
    with pytest.raises(NearfieldError, match="too little free memory"):
        Crew().one("any", lambda: torch.ones(3, device=posing.DEVICE))
    assert card.refusals == 1  # it takes no blocks that could be smaller
    with pytest.raises(NearfieldError, match="too little free memory"):
        nearest(VECTORS[:50], 4, device=posing.NAME)
    with pytest.raises(RuntimeError, match="size"):
        Crew().one("any", lambda: torch.ones(3) + torch.ones(2))


def test_work_that_is_done_again_is_counted_once():
    stops, steps, shares = [7, 3, 4], [], []

    def work(advance):
        shares.append(device_share())
        for _ in range(stops.pop()):
            advance(1.5)
        if stops:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate")

    within_device_memory(work, steps.append)
    assert sum(steps) == 10.5 and shares == [1, 0.5, 0.25]


@pytest.fixture
def backends(monkeypatch):
    """Each that a search opens, with the host's memory for it."""
    opened, real = [], plan.open_backend

    def open_backend(*asked):
        opened.append((real(*asked), asked[2]))
        return opened[-1][0]

    monkeypatch.setattr(plan, "open_backend", open_backend)
    return opened


@pytest.mark.posing
def test_the_flag_bounds_the_host_and_not_the_card(neighbors, card, backends):
    card.free = 80 * GIB
    assert neighbors(VECTORS[:300], None, *GPU, "--memory", "16GiB").code == 0
    backend, host = backends[-1]
    assert host < 16 * GIB and backend.table_rows(384, 16, 20) > 30e6
    card.fraction = 0.25
    assert 15 * GIB < spare_memory(posing.DEVICE) < 20 * GIB


@pytest.mark.parametrize(("gib", "default"), [(0.5, 1), (7.7, 2), (16, 8), (125, 32), (126, 32)])
def test_the_default_is_at_most_half(gib, default):
    assert default_memory(int(gib * GIB)) == default * GIB


@pytest.mark.parametrize(
    ("first", "then", "taken"), [(16, 64, 8), (16, 12, 8), (64, 16, 8)], ids=["up", "down", "far"]
)
def test_a_search_is_not_done_again_because_the_default_moved(
    neighbors, backends, written, monkeypatch, first, then, taken
):
    def run_on(gib):
        monkeypatch.setattr(machine, "memory_limit", lambda: gib * GIB)
        del written[:], backends[:]
        return neighbors(VECTORS, GROUPS, *CLUSTERED)

    def fail(*arguments):
        raise NearfieldError("Stopped.")

    with monkeypatch.context() as patch:
        patch.setattr(merging, "_fill", fail)
        assert run_on(first).code == 1
    assert {memory for _, memory in backends} == {first * GIB // 2} and "plans" in written
    assert run_on(then).code == 0
    if first // 2 == taken:
        assert not {"plans", "indexes", "shards", "trained"} & set(written)
    else:  # what it began with would not fit
        assert {memory for _, memory in backends} == {taken * GIB}
    assert run_on(256).code == 0 and not backends
