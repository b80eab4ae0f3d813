"""Matrices on disk: `.npy`, and the formats of the nearest-neighbour benchmarks."""

from pathlib import Path

import numpy as np

from ..errors import InputError, first_line
from .streams import opened

# TEXMEX puts the dimension before each row, and Big ANN the shape before them all.
_ROW_HEADED = {".fvecs": "<f4", ".bvecs": "u1"}
_SHAPE_HEADED = {".fbin": "<f4", ".f16bin": "<f2", ".u8bin": "u1", ".i8bin": "i1"}
ARRAY_ENDINGS = [".npy", ".parquet", ".pq", ".arrow", *_ROW_HEADED, *_SHAPE_HEADED]
_CHECKED_ROWS = 1024


def load_array(path: Path) -> np.ndarray:
    with opened(path) as raw:
        start, suffix = raw.read(8), path.suffix.lower()
        if start.startswith(b"\x93NUMPY"):
            return _npy(path)
        if suffix in _ROW_HEADED and len(start) == 8:
            return _row_headed(path, np.dtype(_ROW_HEADED[suffix]), start)
        if suffix in _SHAPE_HEADED and len(start) == 8:
            return _shape_headed(path, np.dtype(_SHAPE_HEADED[suffix]), start)
    raise InputError(
        f"{path} is neither a .npy nor a Parquet file, nor a whole .fvecs or .fbin file. "
        "Write one array with numpy.save."
    )


def _npy(path: Path) -> np.ndarray:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        advice = " Save it with `.astype(str)`." if "objects" in str(error) else ""
        raise InputError(f"Cannot read {path}: {first_line(error)}{advice}") from error
    if (more := path.stat().st_size - array.offset - array.nbytes) > 0:
        raise InputError(
            f"{path} has {more:,} bytes after its array of shape {array.shape}, as when several "
            "are saved to one file. Save each to a file of its own, and name them all."
        )
    return np.asarray(array)


def _row_headed(path: Path, dtype: np.dtype, start: bytes) -> np.ndarray:
    dimensions = int.from_bytes(start[:4], "little")
    width = 4 + dimensions * dtype.itemsize
    if path.stat().st_size % width:
        raise OSError(f"it does not hold whole rows of {dimensions:,} values")
    rows = np.memmap(path, np.uint8, "r").reshape(-1, width)
    heads = rows[:: max(len(rows) // _CHECKED_ROWS, 1), :4]  # a shift spoils every later one
    if (heads != rows[0, :4]).any() or (rows[-1, :4] != rows[0, :4]).any():
        raise OSError(f"its rows do not all have {dimensions:,} values")
    return np.asarray(rows[:, 4:].view(dtype))


def _shape_headed(path: Path, dtype: np.dtype, start: bytes) -> np.ndarray:
    rows, dimensions = np.frombuffer(start, "<u4").tolist()
    if (size := path.stat().st_size - 8) != rows * dimensions * dtype.itemsize or not size:
        raise OSError(f"its header says {rows:,} rows of {dimensions:,}, and it has {size:,} bytes")
    return np.asarray(np.memmap(path, dtype, "r", 8, (rows, dimensions)))
