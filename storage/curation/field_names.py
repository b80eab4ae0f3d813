"""The names of a file's fields, in their order."""

from ..inputs.arrow_files import open_table
from ..inputs.delimited import find_header, first_row
from ..inputs.finding import InputFile
from ..inputs.json_files import json_values
from ..inputs.streams import opened


def field_names(file: InputFile) -> list[str]:
    """Of its first record, or from a table's header. Plain text has none."""
    with opened(file.path) as raw:
        if file.format == "jsonl":
            return list(next((row for _, row in json_values(raw) if isinstance(row, dict)), {}))
        if file.format == "parquet":
            return open_table(raw).schema.names
        if file.format != "table":
            return []
        # A title fills one cell.
        table = find_header(raw, lambda names: "guess" if sum(map(bool, names)) > 1 else None)
        return [name.strip() for name in (table.names if table else first_row(raw))]
