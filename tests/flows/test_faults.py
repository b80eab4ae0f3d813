"""Kills, full disks, damage and rival runs. `make faults` tries many more points."""

import os
import random
import shutil
import signal
from types import SimpleNamespace

import faulty_run
import oracle
import pytest
import tiny

from nearfield.core.retrieval.maps import merging
from nearfield.storage import open_result
from nearfield.storage.folder.pieces import Draft

pytestmark = pytest.mark.usefixtures("direct")
POINTS = int(os.environ.get("NEARFIELD_FAULT_POINTS", 3))


@pytest.fixture
def scene(knn, tmp_path, tiny_flags):
    """Eight runs in, so that the next one also compacts."""
    texts, corpus, out = tiny.documents(20), tmp_path / "c.jsonl", tmp_path / "map"
    for number in range(8):
        texts |= tiny.documents(1, seed=number + 1)
        snapshot = knn(tiny.write_corpus(corpus, texts), tmp_path / "before").json["snapshot"]
    del texts["doc-0-1"]
    tiny.write_corpus(corpus, texts | tiny.documents(1, seed=20))
    assert knn(corpus, tmp_path / "fresh").code == 0

    def reset(earlier=True):
        shutil.rmtree(out, ignore_errors=True)
        if earlier:
            shutil.copytree(tmp_path / "before", out)

    def finish():
        summary = knn(corpus, out).json
        oracle.assert_exact_result(open_result(out))
        oracle.assert_equivalent(open_result(out), open_result(tmp_path / "fresh"))
        return summary

    command = ["knn", corpus, "--out", out, "--shards", 3, *tiny_flags]
    return SimpleNamespace(out=out, command=command, reset=reset, finish=finish, snapshot=snapshot)


@pytest.mark.parametrize(
    ("work", "fault"),
    [("first", "kill"), ("update", "kill"), ("gc", "kill"), ("first", "full"), ("update", "full")],
)
def test_a_fault_at_any_point_loses_nothing(scene, cli, work, fault):
    out = scene.out
    command = ["gc", out, "--keep", 1] if work == "gc" else scene.command
    scene.reset(work != "first")
    clean, refused = faulty_run.run(command, out), 0
    assert clean.code == 0
    allowed = {scene.snapshot, open_result(out).snapshot}
    # One point from each stretch of the run.
    rng, stretch = random.Random(f"{work} {fault}"), clean.changes / POINTS
    for point in [1 + int(stretch * (n + rng.random())) for n in range(POINTS)]:
        scene.reset(work != "first")
        ended = faulty_run.run(command, out, fault, point)
        if fault == "kill":
            assert ended.code == -signal.SIGKILL, point
        elif ended.refusals:
            assert ended.code == (2 if "Cannot write to --out" in ended.errors else 1), point
            assert "No space left" in ended.errors and "Traceback" not in ended.errors, point
            refused += 1
        else:  # it had nothing more to create
            assert ended.code == 0 and open_result(out).snapshot != scene.snapshot, point
        if work != "first" or (out / "manifest.json").exists():
            assert open_result(out).snapshot in allowed, point
            for listed in cli("snapshots", out, "--json").json["snapshots"]:
                assert cli("verify", out, "--snapshot", listed["snapshot"]).code == 0, point
        scene.finish()
        assert cli("gc", out, "--keep", 1).code == cli("verify", out).code == 0
        left = {f"{path.parent.name}/{path.name}" for path in out.glob("*/*/")}
        others = left - open_result(out).manifest.pieces.keys()
        assert sorted(name.partition("/")[0] for name in others) == ["checks", "choices", "fits"]
        assert not list(out.rglob("*.tmp"))
    assert fault == "kill" or refused >= POINTS - 1


@pytest.mark.parametrize("fault", ["kill", "full"])
@pytest.mark.parametrize("work", ["first", "update"])
def test_a_fault_in_a_search_by_regions_loses_nothing(neighbors, cli, tmp_path, work, fault):
    (vectors, groups), out = tiny.topical_vectors(2030), tmp_path / "map"
    flags, now = (
        ["--search", "clustered", "--recall", 0.8, "--shards", 3],
        (vectors[10:], groups[10:]),
    )
    (tmp_path / "before").mkdir()
    if work == "update":
        assert neighbors(vectors[:2000], groups[:2000], *flags, out="before").code == 0
    shutil.copytree(tmp_path / "before", tmp_path / "clean")
    clean = neighbors(*now, *flags, out="clean").json
    assert (clean["reused_rows"] > 0) == (work == "update") and "all" not in clean["search_effort"]
    files = tmp_path / "vectors.npy", "--groups", tmp_path / "groups.npy"
    command = ["neighbors", *files, "--out", out, "--devices", "cpu", *flags]

    def run(*fault):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(tmp_path / "before", out)
        return faulty_run.run(command, out, *fault)

    # The last changes only clear up, and need no room.
    rng, stretch = random.Random(f"{work} {fault}"), 0.6 * run().changes / POINTS
    for point in [10 + int(stretch * (n + rng.random())) for n in range(POINTS)]:
        ended = run(fault, point)
        assert ended.code == -signal.SIGKILL if fault == "kill" else ended.code in (0, 1), point
        assert "Traceback" not in ended.errors, point
        if work == "update":
            assert cli("verify", out).code == 0, point
        assert neighbors(*now, *flags).json["snapshot"] == clean["snapshot"], point
        assert not list(out.glob("indexes/*")) + list(out.glob("shards/*"))


def test_a_resumed_search_redoes_only_what_is_missing_or_damaged(neighbors, tmp_path, monkeypatch):
    data, flags = tiny.topical_vectors(2000), ["--search", "clustered", "--shards", 4]
    out, made, commit = tmp_path / "map", [], Draft.commit
    with monkeypatch.context() as patch:
        patch.setattr(merging, "_fill", lambda *arguments: signal.default_int_handler(2, None))
        assert neighbors(*data, *flags).code == 130
    routed = min(out.glob("indexes/*"))
    found = max(out.glob("shards/*/scores.npy"), key=lambda path: path.stat().st_size).parent
    for path in (routed / "vectors.npy", found / "scores.npy"):
        path.write_bytes(path.read_bytes()[:-16] + bytes(16))
    monkeypatch.setattr(Draft, "commit", lambda *a, **k: made.append(a[1].path) or commit(*a, **k))
    resumed = neighbors(*data, *flags).json
    assert [path for path in made if path.parent.name in ("indexes", "shards")] == [routed, found]
    assert resumed["snapshot"] == neighbors(*data, *flags, out="fresh").json["snapshot"]


@pytest.mark.parametrize("damage", ["cut", "flip"])
@pytest.mark.parametrize("kind", ["chunks", "documents", "vectors", "links", "maps"])
def test_a_damaged_piece_is_named_and_alone_rebuilt(knn, cli, tmp_path, kind, damage):
    corpus, out = tmp_path / "c.jsonl", tmp_path / "map"
    for texts in (tiny.documents(20), tiny.documents(20) | tiny.documents(2, seed=1)):
        earlier = set(out.glob("*/*/"))
        summary = knn(tiny.write_corpus(corpus, texts), out).json
    [piece] = set(out.glob(f"{kind}/*/")) - earlier
    path = max(piece.glob("*.npy"), key=lambda path: path.stat().st_size)
    content = path.read_bytes()
    path.write_bytes(
        content[:-9] + (b"" if damage == "cut" else bytes([content[-9] ^ 4]) + content[-8:])
    )
    outcome = cli("verify", out)
    assert outcome.code == 1 and str(path) in outcome.err
    others = {file: file.stat().st_mtime_ns for file in out.glob("*/*/*") if file.parent != piece}
    assert knn(corpus, out).json["embedded"] == (summary["embedded"] if kind == "vectors" else 0)
    after = {file: file.stat().st_mtime_ns for file in out.glob("*/*/*") if file.parent != piece}
    assert others.items() <= after.items()
    # A map that is searched anew records no reused rows, so it makes a snapshot of its own.
    assert [file.parts[-3] for file in after.keys() - others] == ["checks"] * (kind == "maps")
    assert cli("verify", out).code == 0
    oracle.assert_exact_result(open_result(out))


@pytest.mark.parametrize("kind", ["chunks", "documents", "vectors", "links", "maps", "manifest"])
def test_damage_does_not_spread_into_an_update(scene, cli, kind):
    scene.reset()
    pieces = [name for name in open_result(scene.out).manifest.pieces if name.startswith(kind)]
    for path in (scene.out / pieces[0]).glob("*.npy") if pieces else [scene.out / "manifest.json"]:
        path.write_bytes(path.read_bytes()[:-16] + bytes(16))
    scene.finish()
    assert cli("verify", scene.out).code == 0


def test_two_runs_at_once(scene):
    scene.reset()
    runs = [faulty_run.start(scene.command, scene.out)[0] for _ in range(2)]
    for process in runs:
        process.join(120)
    assert sorted(process.exitcode for process in runs) == [0, 1]
    assert scene.finish()["embedded"] == 0
