"""Every kind of checkpoint file, against the tensors that were saved in it."""

import argparse
import collections
import enum
import io
import json
import os
import pickle
import subprocess
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from nearfield.core.checkpoints import inspect_checkpoint
from nearfield.storage import InputError
from nearfield.storage.checkpoints.reading import open_checkpoint
from nearfield.storage.checkpoints.safetensors_files import write_safetensors

BLOCK = torch.arange(60.0).reshape(6, 10)
STATE = {
    "a.weight": BLOCK[2:, 3:8].T,
    "a.bias": torch.tensor([1.5, -2]).bfloat16(),
    "b.mask": torch.tensor([True, False, True]),
    "b.step": torch.tensor(7),
    "b.none": torch.zeros(0, 3),
    "whole": torch.nn.Parameter(BLOCK),
}
DENSE = {name: tensor.detach().clone().contiguous() for name, tensor in STATE.items()}


class Colour(enum.Enum):
    RED = 1


class Options(dict):
    pass


class Layers(list):
    pass


METADATA = {
    "epoch": 3,
    "best": torch.tensor(0.5),
    "optimizer_states": [{"state": {0: {"exp_avg": BLOCK}}}],
    "optimizer": {"state": {0: {"exp_avg": BLOCK}}},
    "hyper_parameters": Options(path=Path("x"), colour=Colour.RED, layers=Layers([1, 2])),
    "others": [
        argparse.Namespace(a=1),
        np.float64(2),
        np.ones(2),
        collections.defaultdict(list, a=[]),
    ],
}


def saved(content, **options):
    torch.save(content, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def archived(members, mode="w"):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def deflated(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
        for name in (old := zipfile.ZipFile(io.BytesIO(data))).namelist():
            new.writestr(name, old.read(name))
    return buffer.getvalue()


LEGACY = {"_use_new_zipfile_serialization": False}
FILES = {
    "zip": saved(STATE),
    "legacy": saved(STATE, **LEGACY),
    "zipped again": deflated(saved(STATE)),
    "lightning": saved({"state_dict": STATE, **METADATA}),
    "legacy trainer": saved({"model": Options(STATE), **METADATA}, **LEGACY),
    "nested": saved({"module": {"state_dict": STATE}}),
    "nemo": archived({"./model_config.yaml": b"a: 1", "./model_weights.ckpt": saved(STATE)}),
    "nemo, compressed": archived({"../../model_weights.ckpt": saved(STATE)}, "w:gz"),
}


def assert_holds_the_state(path):
    with open_checkpoint(path) as stored:
        torch.testing.assert_close(
            {n: one.read() for n, one in stored.items()}, DENSE, rtol=0, atol=0
        )


@pytest.mark.parametrize("kind", FILES)
def test_one_file(kind, tmp_path, monkeypatch):
    (scratch := tmp_path / "a" / "scratch").mkdir(parents=True)
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    (file := tmp_path / "file").write_bytes(FILES[kind])
    assert_holds_the_state(file)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [file]


@pytest.mark.parametrize("kind", ["zip", "legacy", "nemo", "nemo, compressed"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
def test_a_file_that_is_cut_short(kind, share, tmp_path):
    data = FILES[kind].rstrip(b"\0")
    (tmp_path / "file").write_bytes(data[: int(share * (len(data) - 40))])
    with pytest.raises(InputError, match="cut short"):
        assert_holds_the_state(tmp_path / "file")


@pytest.mark.parametrize("save", [save_file, torch.save])
def test_shards(save, tmp_path):
    homes = {name: f"part-{name[0]}" for name in DENSE}
    for home in set(homes.values()):
        save({name: DENSE[name] for name in DENSE if homes[name] == home}, tmp_path / home)
    index = tmp_path / "model.index.json"
    index.write_text(json.dumps({"weight_map": homes}))
    assert_holds_the_state(index)
    assert_holds_the_state(tmp_path)
    for home, words in (
        ("part-b", "does not"),
        ("gone", "gone does not exist"),
        ("../x", "outside"),
    ):
        index.write_text(json.dumps({"weight_map": homes | {"whole": home}}))
        with pytest.raises(InputError, match=words):
            inspect_checkpoint(index)


def test_safetensors_own_reader_reads_what_we_write(tmp_path):
    layout = {name: (tensor.shape, tensor.dtype) for name, tensor in STATE.items()}
    write_safetensors(file := tmp_path / "file", layout, STATE.get)
    torch.testing.assert_close(load_file(file), DENSE, rtol=0, atol=0)
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match="cut short"):
        inspect_checkpoint(file)


@pytest.mark.parametrize("options", [{}, LEGACY])
def test_no_code_from_a_file_runs(options, tmp_path):
    def calling(function, *arguments):
        payload = type("Payload", (), {"__reduce__": lambda _: (function, arguments)})
        (tmp_path / "file").write_bytes(saved({"state_dict": STATE, "x": payload()}, **options))
        return tmp_path / "file"

    trace, allowed = tmp_path / "ran", torch.serialization.get_safe_globals()
    assert_holds_the_state(calling(subprocess.call, ["touch", str(trace)]))
    assert_holds_the_state(calling(exec, f"open({str(trace)!r}, 'w')"))
    with pytest.raises(InputError, match="Nothing was run"):
        inspect_checkpoint(calling(os.system, f"touch {trace}"))
    assert not trace.exists()
    assert set(torch.serialization.get_safe_globals()) == set(allowed)


REFUSED = {
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "empty": b"",
    "not a checkpoint": b"<!doctype html>",
    "no state dict: it has the keys ['epoch']": saved({"epoch": 1}),
    "no state dict: it has no dict": saved(BLOCK),
    "pickled model": saved(torch.nn.Linear(2, 2)),
    "did not write this pickle": pickle.dumps({"a": 1}),
    "protocol 4": saved(STATE, pickle_protocol=4),
    "no file model_weights.ckpt": archived({"notes": b"a"}),
    "2 ranks": archived({f"mp_rank_0{n}/model_weights.ckpt": b"a" for n in (0, 1)}),
    "sparse": saved({"a": torch.eye(2).to_sparse()}),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_is_no_checkpoint_is_named(words, cli, tmp_path):
    (tmp_path / "model.ckpt").write_bytes(REFUSED[words])
    cli("checkpoint", "inspect", tmp_path / "model.ckpt").refused("model.ckpt", words)


def test_inspect(cli, tmp_path):
    torch.save({"embed": BLOCK, "head": BLOCK, "\x1b[2J": torch.ones(3).half()}, tmp_path / "file")
    found = cli("checkpoint", "inspect", tmp_path / "file", "--json").json
    assert (found["values"], found["bytes"]) == (63, 246)
    head = {"name": "head", "shape": [6, 10], "dtype": "float32", "bytes": 240, "same_as": "embed"}
    assert found["tensors"][1] == head
    shown = cli("checkpoint", "inspect", tmp_path / "file").out
    assert ("[6, 10]" in shown, "\x1b" in shown) == (True, False)
