"""`verify` on every kind of result, and `gc` beside a trainer."""

import pickle
import shutil

import pytest
from places import STORED

from nearfield.core.speech.plan_sampler import PlanSampler

pytestmark = pytest.mark.usefixtures("direct")


def assert_sees_damage(cli, root, paths):
    assert cli("verify", root).code == 0 and paths
    for path in paths:
        whole = path.read_bytes()
        middle = len(whole) // 8
        for damaged in (whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], None):
            path.write_bytes(damaged) if damaged else path.unlink()
            found = cli("verify", root)
            assert found.code == 1 and path.name in found.err, path
        path.write_bytes(whole)
    assert cli("verify", root, "--json").json["ok"]


def results_in(root):
    return [*root.glob("*.parquet"), *root.glob("corpus/*"), min(root.glob("*/*/piece.json"))]


@pytest.mark.parametrize("job", ["dedup", "decontaminate", "order", "negatives", "contamination"])
def test_a_changed_or_missing_file_is_named(
    job, cli, corpus, model, tiny_flags, questions, tmp_path
):
    flags = {
        "dedup": [],
        "order": tiny_flags,
        "negatives": ["--query-field", "id", "--model", model, "--devices", "cpu"],
    }.get(job, ["--data", questions])
    done = cli(job, corpus, "--out", out := tmp_path / "out", *flags)
    assert done.code == 0, done.err
    assert_sees_damage(cli, out, [*results_in(out), *out.glob("map/maps/*/scores.npy")])
    cli("verify", out, "--snapshot", "0").refused("for maps")


def test_an_evaluation(cli, mmlu, tmp_path):
    assert mmlu().code == 0
    assert_sees_damage(cli, tmp_path / "run", results_in(tmp_path / "run"))


def write_manifest(path, count):
    path.write_text("id,duration\n" + "".join(f"u{n},{1 + n % 7}\n" for n in range(count)))
    return path


def test_a_plans_table_is_that_of_its_pieces(cli, batches, tmp_path):
    assert batches(write_manifest(tmp_path / "m.csv", 40)).code == 0
    earlier = (table := tmp_path / "plan" / "plan.parquet").read_bytes()
    assert batches(tmp_path / "m.csv", "--seed", 5).code == 0
    assert_sees_damage(cli, table.parent, list(table.parent.glob("entries/*/*.npy")))
    table.write_bytes(earlier)
    assert "not those of the plan" in cli("verify", table.parent).err


@pytest.mark.parametrize(
    "name", ["1/plan", "1/sized", "2/mix", "1/mmlu", "1/contamination", "1/model"]
)
def test_results_of_earlier_releases(name, cli, tmp_path):
    root = shutil.copytree(STORED / f"format-{name}", tmp_path / "result")
    assert cli("verify", root, "--json").json["files"] == 1
    [path] = [*root.glob("*.parquet"), *root.glob("*.safetensors")]
    path.write_bytes(path.read_bytes()[:-9])
    found = cli("verify", root)
    assert found.code == 1 and str(path) in found.err


def test_gc_spares_a_plan_that_a_trainer_has_open(cli, batches, tmp_path):
    assert batches(write_manifest(tmp_path / "m.csv", 40)).code == 0
    expected = list(PlanSampler(plan := tmp_path / "plan"))
    sampler = pickle.loads(pickle.dumps(PlanSampler(plan)))
    assert batches(write_manifest(tmp_path / "m.csv", 30)).code == 0
    assert cli("gc", plan, "--json").json["removed_pieces"] == 0
    assert list(sampler) == expected
    del sampler
    assert cli("gc", plan, "--json").json["removed_pieces"] >= 3
    assert cli("verify", plan).code == 0
