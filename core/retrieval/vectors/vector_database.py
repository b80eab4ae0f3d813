"""`neighbors --database`: a finished folder, or files that become one inside the output folder."""

import os
from dataclasses import replace
from pathlib import Path

from ....storage.corpus.result import open_result
from ....storage.errors import InputError
from ....storage.folder.ownership import is_output_folder
from ...search.database import Database
from ..job import MapJob
from ..settings import NeighborsSettings

OWN_DATABASE = "database"


def settings_to_import(settings: NeighborsSettings) -> NeighborsSettings | None:
    """Those that read the database's files, unless it is a finished folder or there is none."""
    if settings.database and not is_output_folder(Path(settings.database)):
        changes = {"groups": settings.database_groups, "database": None, "database_groups": None}
        if settings.groups and not settings.database_groups:
            raise InputError("With --groups, the files of --database need --database-groups.")
        return settings.model_copy(update=changes | {"faiss_index": None})
    if settings.database_groups:
        raise InputError("--database-groups is for a --database of files. A folder has its own.")
    return None


def with_database(job: MapJob, folder: Path, dimensions: int) -> MapJob:
    database = open_result(folder)
    if job.root.exists() and os.path.samefile(folder, job.root):
        raise InputError(
            "--database is the --out folder. To map vectors to themselves, leave it out."
        )
    if (theirs := database.chunk_vectors.shape[1]) != dimensions:
        raise InputError(
            f"The vectors have {dimensions:,} dimensions, and --database has {theirs:,}."
        )
    return replace(job, database=Database(database.path, database.snapshot))
