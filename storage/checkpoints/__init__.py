"""Reading checkpoints a tensor at a time, and writing model folders."""

from ..folder.job_records import RecordFile

IMPORT = RecordFile("model", "import.json", "nearfield-import", 1)
