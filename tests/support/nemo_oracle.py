"""NeMo 1.23's own dataset modules, run from its wheel without the rest of NeMo."""

import hashlib
import logging
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from zipfile import ZipFile

WHEEL = Path(sys.prefix, "peers", "nemo_toolkit-1.23.0-py3-none-any.whl")
SHA256 = "5182ab96d302289016ebd798f2032b8a1342f3b7f36ab94922dec48ac1f3f5c9"
PACKAGE = "nemo.collections.nlp.data.language_modeling"


def stand_in(name, **members):
    sys.modules[name] = module = ModuleType(name)
    vars(module).update(members)
    return module


@cache
def load():
    """One namespace with the classes of both modules."""
    assert hashlib.sha256(WHEEL.read_bytes()).hexdigest() == SHA256
    stand_in("nemo")
    stand_in("nemo.utils", logging=logging.getLogger("nemo"))
    stand_in(f"{PACKAGE}.text_memmap_dataset", CSVMemMapDataset=None, TextMemMapDataset=None)
    both = {}
    for name in ("indexed_retrieval_dataset", "indexed_dataset"):
        module = stand_in(f"{PACKAGE}.megatron.{name}")
        exec(ZipFile(WHEEL).read(module.__name__.replace(".", "/") + ".py"), vars(module))
        both |= {key: value for key, value in vars(module).items() if not key.startswith("__")}
    return stand_in("nemo_datasets", **both)


def retrieved(database, knn_map, chunks, k, padding):
    """The look-ups of one training sample, as RETRODataset makes them."""
    return [
        database.get_chunk(neighbor) if neighbor >= 0 else padding
        for chunk in chunks
        for neighbor in knn_map.get_KNN_chunk_ids(chunk)[:k]
    ]
