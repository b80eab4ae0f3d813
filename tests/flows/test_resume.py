"""Real runs in their own processes, stopped part-way."""

import resource
import signal
import subprocess
import sys
import time

import oracle
import pytest
import tiny

from nearfield.core.embed import shards
from nearfield.core.search.cpu import backend as cpu_backend
from nearfield.storage import open_result

PIECE_TEXTS = 64
SMALL_PIECES = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
from nearfield.cli.main import main
from nearfield.core.embed import shards
shards._MAX_PIECE_TEXTS = {PIECE_TEXTS}
sys.exit(main())
"""


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_MAX_PIECE_TEXTS", PIECE_TEXTS)
    return tiny.write_corpus(tmp_path / "corpus.jsonl", tiny.documents(600))


def stop_part_way(arguments, out, kind, stop_signal):
    command = [sys.executable, "-c", SMALL_PIECES, "knn", "--out", out, *arguments]
    process = subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True)
    deadline = time.monotonic() + 180
    while len(list(out.glob(f"{kind}/*"))) < 3:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)
    process.send_signal(stop_signal)
    errors = process.communicate(timeout=60)[1]
    assert not (out / "manifest.json").exists()
    return process.returncode, errors


def test_kill_while_embedding(knn, corpus, tmp_path, tiny_flags):
    out = tmp_path / "map"
    stop_part_way([corpus, *tiny_flags], out, "vectors", signal.SIGKILL)
    kept = len(list(out.glob("vectors/*"))) * PIECE_TEXTS
    resumed, fresh = knn(corpus, out).json, knn(corpus, tmp_path / "fresh").json
    assert 0 < resumed["embedded"] == fresh["embedded"] - kept
    oracle.assert_same_map(open_result(out), open_result(tmp_path / "fresh"))


def test_ctrl_c_while_searching(knn, corpus, tmp_path, tiny_flags, monkeypatch):
    out = tmp_path / "map"
    arguments = [corpus, *tiny_flags, "--shards", 25]
    code, errors = stop_part_way(arguments, out, "shards", signal.SIGINT)
    assert code == 130
    assert "same command" in errors and "Traceback" not in errors
    kept, searched, search = len(list(out.glob("shards/*"))), [], cpu_backend.search_exact
    monkeypatch.setattr(cpu_backend, "search_exact", lambda *a: searched.append(1) or search(*a))
    assert knn(corpus, out, "--shards", 25).json["embedded"] == 0
    assert len(searched) == 25 - kept
    oracle.assert_exact_result(open_result(out))


def test_a_write_that_finds_no_room(knn, cli, corpus, tmp_path):
    out = tmp_path / "map"
    earlier = knn(corpus, out, "--k", 2).json
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, limits[1]))
    try:
        outcome = knn(corpus, out, "--k", 200, "--prefix", "a ")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome.code == 1
    assert "Free some space" in outcome.err
    assert open_result(out).snapshot == earlier["snapshot"]
    assert cli("verify", out).code == 0
    assert knn(corpus, out, "--k", 200, "--prefix", "a ").json["embedded"] == 0
    oracle.assert_exact_result(open_result(out))
