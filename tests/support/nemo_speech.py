"""NeMo 3.0's own readers of speech manifests, run from its wheel without the rest of NeMo."""

import ast
import hashlib
import logging
import sys
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest import mock
from zipfile import ZipFile

import bracex
import lhotse

WHEEL = Path(sys.prefix, "peers", "nemo_toolkit-3.0.0-py3-none-any.whl")
SHA256 = "f1d8238e35909464cf426e5792af3113a7060de419f194b83bedd81cbe909394"
COMMON = "nemo.collections.common"


def _source(name):
    return ZipFile(WHEEL).read(name.replace(".", "/") + ".py")


def _run(name):
    sys.modules[name] = module = ModuleType(name)
    exec(_source(name), vars(module))
    return module


def _function(module, name, **scope):
    """Alone, since its module imports most of NeMo."""
    [node] = [one for one in ast.parse(_source(module)).body if getattr(one, "name", "") == name]
    exec(ast.unparse(node), scope)
    return scope[name]


@cache
def load():
    assert hashlib.sha256(WHEEL.read_bytes()).hexdigest() == SHA256
    stores = mock.Mock(is_datastore_path=lambda path: False)
    stand_ins = {
        "nemo": mock.Mock(),
        "nemo.utils": mock.Mock(logging=logging.getLogger("nemo")),
        "nemo.utils.data_utils": stores,
        "nemo.utils.nemo_logging": mock.Mock(),
    }
    names = [f"{COMMON}.parts.preprocessing.manifest", f"{COMMON}.data.lhotse.nemo_adapters"]
    sys.modules.update(stand_ins)
    manifest, adapters = map(_run, names)
    for name in stand_ins:
        del sys.modules[name]
    adapters.expand_sharded_filepaths = lambda paths: bracex.expand(str(paths))
    kinds = {name: getattr(lhotse.cut, name) for name in ("Cut", "MixedCut", "PaddingCut")}
    kinds |= {"Recording": lhotse.Recording, "Features": lhotse.Features, "Path": Path}
    kinds |= {"Array": lhotse.array.Array, "TemporalArray": lhotse.array.TemporalArray}
    cutset = f"{COMMON}.data.lhotse.cutset"
    return SimpleNamespace(
        resolve_paths=_function(
            cutset, "resolve_relative_paths", get_full_path=manifest.get_full_path, **kinds
        ),
        loose=adapters.LazyNeMoIterator,
        tarred=adapters.LazyNeMoTarredIterator,
        parse_line=getattr(manifest, "__parse_item"),
        select_channel=_function(f"{COMMON}.data.lhotse.dataloader", "_select_channel"),
    )
