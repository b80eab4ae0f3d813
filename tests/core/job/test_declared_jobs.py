"""What follows from the list of jobs."""

import inspect
import shutil
from dataclasses import replace
from importlib import import_module

import pytest
from places import ROOT, STORED

from nearfield.core.job.kinds import JOBS, RECORDS
from nearfield.core.job.output_folder import writing_to
from nearfield.flows.scheduling.prefect_file import prefect_file
from nearfield.storage import InputError
from nearfield.storage.folder.job_records import RecordFile
from nearfield.storage.folder.pieces import Piece


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_a_declaration_names_what_is_there(job, cli):
    flow = job.load_flow()
    parameters = inspect.signature(flow.fn).parameters
    assert flow.name == job.name
    assert not job.source or next(iter(parameters)) == job.source.parameter
    assert not job.help or cli(job.name, "--help").code == 0


def test_every_kind_of_piece_belongs_to_a_job():
    def kinds(base):
        own = {base.kind} if hasattr(base, "kind") and "nearfield" in base.__module__ else set()
        return own.union(*map(kinds, base.__subclasses__()))

    for path in (path for layer in ("core", "storage") for path in (ROOT / layer).rglob("*.py")):
        if "Piece):" in path.read_text():
            import_module(".".join(["nearfield", *path.relative_to(ROOT).with_suffix("").parts]))
    declared = filter(None, (job.load_pieces() for job in JOBS.values()))
    assert {one.kind for pieces in declared for one in pieces.piece_kinds} == kinds(Piece)


def test_the_deployments_are_those_of_the_list():
    stored = (ROOT / "deployments" / "prefect.yaml").read_text()
    assert stored == prefect_file(), "run `make deployments`"


@pytest.fixture
def folder(tmp_path):
    """A map with an older snapshot, which `gc --keep 1` frees."""
    return shutil.copytree(STORED / "format-1" / "map", tmp_path / "map")


def test_gc_keeps_a_kind_of_piece_that_it_does_not_know(cli, folder):
    (piece := folder / "shingles" / "0123").mkdir(parents=True)
    (piece / "piece.json").write_text("{}")
    done = cli("gc", folder, "--keep", 1, "--json").json
    assert (done["not_understood"], (piece / "piece.json").exists()) == (["shingles"], True)
    assert done["removed_pieces"] == 4


def test_gc_frees_no_piece_beside_a_record_that_it_does_not_know(cli, folder):
    pieces = set(folder.glob("*/*/"))
    RecordFile("corpus", "later.json", "nearfield-later", 1).write(folder / "later.json", {})
    assert "later.json: not understood" in cli("gc", folder, "--keep", 1).out
    assert set(folder.glob("*/*/")) == pieces


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.holds)
def test_no_job_writes_over_a_newer_format_or_another_jobs_folder(record, tmp_path):
    with writing_to(tmp_path, record):
        replace(record, version=record.version + 1).write(tmp_path / record.name, {})
    for job in RECORDS:
        cause = "Upgrade Nearfield" if job == record else "Upgrade Nearfield|another job's"
        with pytest.raises(InputError, match=cause), writing_to(tmp_path, job):
            pass
