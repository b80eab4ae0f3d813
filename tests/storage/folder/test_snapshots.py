"""Readers during updates, pins, `gc`, and results stored by earlier versions."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import oracle
import pytest
import tiny
from places import STORED

from nearfield.core.embed.embedding import resolve_embedding
from nearfield.core.job.cleanup import free_unused
from nearfield.core.retrieval.maps import shards
from nearfield.storage import InputError, open_result
from nearfield.storage.folder.snapshots import stored_snapshots

pytestmark = pytest.mark.usefixtures("direct")
FIXTURES = [STORED / "format-1", STORED / "format-2"]
READER = """
import sys
from nearfield.storage import open_result
result = open_result(sys.argv[1])
input("open\\n")
print([result.neighbors_of(n) for n in range(len(result))])
"""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "map"


@pytest.fixture
def replace_corpus(knn, out, tmp_path):
    """Each seed shares no piece with another. Returns the snapshot."""

    def run(seed, *flags):
        corpus = tiny.write_corpus(tmp_path / "c.jsonl", tiny.documents(5, seed))
        return knn(corpus, out, "--allow-shrink", *flags).json["snapshot"]

    return run


def test_gc_keeps_the_newest_and_only_their_pieces(replace_corpus, cli, out):
    snapshots = [replace_corpus(seed) for seed in (0, 1, 2, 3, 0)]
    done = cli("gc", out, "--keep", 2, "--json").json
    assert done["kept"] == {snapshots[0]: "current", snapshots[3]: "recent"}
    assert (done["removed_snapshots"], done["freed_bytes"] > 0) == (2, True)
    needed = {
        name for one in done["kept"] for name in open_result(out, snapshot=one).manifest.pieces
    }
    stored = {f"{path.parent.name}/{path.name}" for path in out.glob("*/*/")}
    assert {name for name in stored if not name.startswith(("choices", "fits", "checks"))} == needed
    assert sum(name.startswith("checks") for name in stored) == 2
    assert len(list(out.glob("fits/*"))) == 2
    assert cli("verify", out, "--snapshot", snapshots[3]).code == 0
    cli("show", out, 0, "--snapshot", snapshots[1]).refused("does not hold snapshot")


def test_a_reader_in_another_process_keeps_its_view(replace_corpus, cli, out):
    first = replace_corpus(0)
    with open_result(out) as result:
        expected = str([result.neighbors_of(n) for n in range(len(result))])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", READER, out], **pipes) as reader:
        reader.stdout.readline()
        replace_corpus(1)
        assert cli("gc", out, "--keep", 1, "--json").json["kept"][first] == "open in a reader"
        assert reader.communicate("\n")[0].strip() == expected
    assert first not in cli("gc", out, "--keep", 1, "--json").json["kept"]


def test_an_unpickled_reader_holds_its_snapshot_until_it_is_gone(replace_corpus, out):
    first = replace_corpus(0)
    copy = pickle.loads(pickle.dumps(open_result(out)))
    replace_corpus(1)
    assert first in free_unused(out, 1).kept
    oracle.assert_exact_result(copy)
    del copy
    assert first not in free_unused(out, 1).kept


def test_a_pin_outlasts_its_reader(replace_corpus, cli, out):
    first, second = replace_corpus(0), replace_corpus(1)
    listed = cli("snapshots", out, "--pin", first, "--json").json["snapshots"]
    assert [(one["snapshot"], one["pin"]) for one in listed] == [(second, None), (first, "pinned")]
    assert free_unused(out, 1).kept[first] == "pinned"
    cli("snapshots", out, "--pin", "absent").refused("absent")
    assert cli("snapshots", out, "--unpin", first).code == 0
    assert first not in free_unused(out, 1).kept


def test_only_the_user_lets_a_maps_pin_go(replace_corpus, knn, cli, corpus, out, tmp_path):
    first, user = replace_corpus(1), tmp_path / "user"
    assert knn(corpus, user, "--database", out).code == 0
    replace_corpus(2)
    assert knn(corpus, user, "--database", out).code == 0
    assert free_unused(out, 1).kept[first] == f"pinned by the map in {user}"
    copy = shutil.copytree(user, tmp_path / "copy")
    assert cli("gc", user, "--keep", 1).code == 0
    assert "--unpin-unused" in cli("gc", out, "--keep", 1).out
    assert cli("verify", copy, "--snapshot", stored_snapshots(copy)[-1].snapshot).code == 0
    user.rename(tmp_path / "moved")
    assert first in free_unused(out, 1, unpin_unused=True).kept
    (tmp_path / "moved").rename(user)
    assert first not in cli("gc", out, "--keep", 1, "--unpin-unused", "--json").json["kept"]


def test_a_lost_manifest_is_restored_from_a_snapshot(replace_corpus, cli, out):
    first, second = replace_corpus(0), replace_corpus(1)
    (out / "manifest.json").unlink()
    before = set(out.rglob("*"))
    for command in (["gc", out], ["show", out, 0]):
        cli(*command).refused("manifest.json", "--restore")
    assert set(out.rglob("*")) == before
    listed = cli("snapshots", out, "--json").json["snapshots"]
    assert [(one["snapshot"], one["current"]) for one in listed] == [
        (second, False),
        (first, False),
    ]
    assert cli("snapshots", out, "--restore", first).code == 0
    assert free_unused(out, 2).kept == {first: "current", second: "recent"}
    assert (open_result(out).snapshot, cli("verify", out).code) == (first, 0)


@pytest.mark.parametrize(
    ("folder", "record"),
    [("plan", "plan.json"), ("mmlu", "evaluation.json"), ("contamination", "contamination.json")],
)
def test_gc_spares_any_folder_that_has_lost_its_record(cli, tmp_path, folder, record):
    root = shutil.copytree(STORED / "format-1" / folder, tmp_path / folder)
    (root / ".nearfield").touch()
    (root / record).unlink()
    before = set(root.glob("*/*/*"))
    cli("gc", root).refused("has lost")
    assert before and set(root.glob("*/*/*")) == before


def test_gc_spares_what_a_running_build_uses(
    replace_corpus, knn, corpus, out, tmp_path, monkeypatch
):
    first, user, search_shard = replace_corpus(1), tmp_path / "user", shards.search_shard
    seen = []

    def meanwhile(*arguments):
        monkeypatch.setattr(shards, "search_shard", search_shard)
        command = [tiny.NEARFIELD, "gc", user]
        seen.append(subprocess.run(command, capture_output=True, text=True).stderr)
        other = tiny.write_corpus(tmp_path / "other.jsonl", tiny.documents(5, seed=2))
        assert knn(other, out, "--allow-shrink").code == 0
        seen.append(free_unused(out, 1).kept[first])
        return search_shard(*arguments)

    monkeypatch.setattr(shards, "search_shard", meanwhile)
    assert knn(corpus, user, "--database", out).code == 0
    assert "Another run is writing" in seen[0] and seen[1] == "open in a reader"
    assert open_result(user).database.snapshot == first


def test_gc_refuses_what_it_cannot_understand(replace_corpus, cli, out, tmp_path):
    cli("gc", tmp_path).refused("not a folder that Nearfield wrote")
    first, _ = replace_corpus(0), replace_corpus(1)
    before, path = set(out.rglob("*")), out / "snapshots" / f"{first}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 7}))
    cli("gc", out, "--keep", 1).refused(path, "format version 7")
    with pytest.raises(InputError, match="format version 7"):
        open_result(out, snapshot=first)
    (out / "manifest.json").write_text("{")
    assert cli("gc", out).code == 1
    assert set(out.rglob("*")) == before


@pytest.mark.parametrize("stored", FIXTURES, ids=lambda path: path.name)
def test_a_result_of_every_released_format_opens_whole(stored, cli, tmp_path):
    folder = shutil.copytree(stored / "map", tmp_path / "map")
    expected = json.loads((stored / "expected.json").read_text())
    for snapshot, rows in expected.items():
        result = open_result(folder, snapshot=snapshot)
        assert [row | {"fields": {}} for row in rows] == [
            {
                **vars(result.chunk(n)),
                "tokens": result.tokens(n).tolist(),
                "neighbors": result.neighbors[n].tolist(),
            }
            for n in range(len(result))
        ]
        oracle.assert_exact_result(result)
        assert cli("verify", folder, "--snapshot", snapshot).code == 0
    assert cli("gc", folder, "--keep", 1).code == cli("verify", folder).code == 0


@pytest.mark.parametrize("stored", FIXTURES, ids=lambda path: path.name)
def test_a_clustered_map_of_every_format_is_kept_and_repaired(stored, neighbors, cli, tmp_path):
    released = open_result(shutil.copytree(stored / "clustered", tmp_path / "map"))
    assert cli("verify", released.path).code == 0
    vectors, groups = oracle.all_vectors(released), np.arange(len(released)) // 10
    flags = "--search", "clustered", "--recall", 0.8, "--k", 4
    assert neighbors(vectors, groups, *flags).json["reused_rows"] > 0.9 * len(released)
    vectors[:10] = -vectors[:10]
    assert neighbors(vectors, groups, *flags).json["reused_rows"] > 0.8 * len(released)
    assert open_result(released.path).map_piece.trained == released.map_piece.trained
    assert oracle.true_recall(released.path, groups) >= 0.8
    assert cli("verify", released.path, "--snapshot", released.snapshot).code == 0


def test_chunks_and_keys_are_those_of_format_1(cli, tmp_path):
    """Or a released folder would embed everything again. The names are that release's."""
    texts = {
        "plain": "Words, 'quoted' ones  and\ttabs.\n\n" * 20,
        "wide": "漢字 façade 😀 <|endoftext|> [SEP] \x7f " * 12,
    }
    corpus, out = tiny.write_corpus(tmp_path / "c.jsonl", texts), tmp_path / "index"
    assert cli("index", corpus, "--out", out, "--devices", "cpu").code == 0
    record = out / "chunks" / "afffb1180d941df1-9c09de72d648dcd8c30fe17a6c88688f" / "piece.json"
    assert json.loads(record.read_text())["checksum"] == "8c44a965031374a58d7212d8b11782f6"
    assert list(out.glob("vectors/*-a5f1710a416453a66ea3755aa71061e5"))
    # A released folder embeds with no task, where a new one embeds documents.
    released = resolve_embedding(open_result(out).manifest.settings["model"], None, "auto", "cpu")
    assert released.fingerprint.startswith("38d4132e069fb9b7")
