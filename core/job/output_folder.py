"""Where a command may write: never over its input, or into a result."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...storage.errors import InputError
from ...storage.folder.job_records import RecordFile
from ...storage.folder.manifest import MANIFEST
from ...storage.folder.ownership import claim, is_output_folder, output_folder_above, sole_writer
from ...storage.inputs.remote import is_remote
from .kinds import RECORDS

REPORT = "report.html"
_SYSTEM_FILES = {".DS_Store", "Thumbs.db", "lost+found"}


def require_local(name: object, flag: str = "--out") -> None:
    if is_remote(name):
        raise InputError(
            f"{flag} is remote, and results need a file system that can lock, rename and map "
            "files. Write to a local or mounted folder, and copy it afterwards."
        )


def require_outside_results(path: Path, flag: str) -> None:
    if folder := output_folder_above(path):
        raise InputError(f"{flag} would write into the result in {folder}. Name a place outside.")


def require_not_input(path: Path, flag: str, inputs: Iterable[str | Path | None]) -> None:
    """An input may be a dataset's prefix, or either of its two files."""
    from ...storage.nemo.datasets import dataset_paths

    require_outside_results(path, flag)
    for name in filter(None, inputs) if path.exists() else ():
        given = Path(name).expanduser()
        for file in (given, *dataset_paths(given)) if given.name else ():
            if file.exists() and file.samefile(path):
                raise InputError(f"{flag} would write over the input {file}. Name another place.")


def checked_output_folder(out: Path, record: RecordFile | None = MANIFEST) -> Path:
    """Its real path, unless it holds anything but this job's own work."""
    require_local(out)
    root = Path(out).expanduser().resolve()
    if root.exists() and not root.is_dir():
        raise InputError(f"--out {root} is a file. Name a new or empty folder.")
    if not is_output_folder(root):
        require_outside_results(root, "--out")
    if not root.exists():
        return root
    names = sorted({path.name for path in root.iterdir()} - _SYSTEM_FILES)
    if names and not is_output_folder(root):
        raise InputError(
            f"--out {root} holds files that Nearfield did not write, such as {names[0]}. "
            "Name a new or empty folder."
        )
    for other in RECORDS:
        if record not in (other, None) and other.is_in(root):
            raise InputError(
                f"--out {root} holds another job's {other.holds}. Name another folder."
            )
        other.refuse_newer(root)
    return root


@contextmanager
def writing_to(out: Path, record: RecordFile | None = MANIFEST) -> Iterator[Path]:
    """Be the folder's only writer, and get its real path."""
    root = checked_output_folder(out, record)
    try:
        claim(root)
    except OSError as error:
        raise InputError(f"Cannot write to --out {root}: {error.strerror}.") from error
    with sole_writer(root):
        yield root
