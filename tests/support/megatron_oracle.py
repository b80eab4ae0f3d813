"""megatron-core's own reader of token files, run from its wheel without the rest of it."""

import hashlib
import sys
from functools import cache
from pathlib import Path
from zipfile import ZipFile

from nemo_oracle import stand_in

WHEEL = next(Path(sys.prefix, "peers").glob("megatron_core-0.16.1-*.whl"), None)
SHA256 = "38f6bef63cd4ebc4c39c1eccbaf578596accba5c47d012faffa0670913aec131"


@cache
def load():
    """Its module `indexed_dataset`."""
    assert hashlib.sha256(WHEEL.read_bytes()).hexdigest() == SHA256
    stand_in("megatron.core.utils", log_single_rank=lambda *_: None)
    for name in ("msc_utils", "datasets.object_storage_utils", "datasets.indexed_dataset"):
        module = stand_in(f"megatron.core.{name}")
        exec(ZipFile(WHEEL).read(module.__name__.replace(".", "/") + ".py"), vars(module))
    return module
