"""The names of a file's fields, in their order."""

from ..inputs.arrow_files import open_table
from ..inputs.delimited import first_row
from ..inputs.finding import InputFile
from ..inputs.json_files import json_values
from ..inputs.streams import opened


def field_names(file: InputFile) -> list[str]:
    """Of its first record, or from its first line. Plain text has none."""
    with opened(file.path) as raw:
        if file.format == "jsonl":
            return list(next((row for _, row in json_values(raw) if isinstance(row, dict)), {}))
        if file.format == "parquet":
            return open_table(raw).schema.names
        return [name.strip() for name in first_row(raw)] if file.format == "table" else []
