"""The commands that read a result. None of them imports Prefect."""

from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from ..storage.corpus.result import Chunk, Neighbor, open_result
from ..storage.errors import InputError
from .output import JsonFlag, one_line, print_error, print_json, print_result, print_rows, printable

if TYPE_CHECKING:
    from ..core.job.verification import Verified

Folder = Annotated[Path, Parameter(name="DIR", help="The --out folder of a finished run.")]
Database = Annotated[Path | None, Parameter(help="The database's place, if it has moved.")]
Snapshot = Annotated[str | None, Parameter(help="Read this snapshot, not the current one.")]
Positive = Parameter(validator=validators.Number(gte=1))


def show(
    folder: Folder,
    chunk: Annotated[int, Parameter(help="A chunk id, counted from 0.")],
    /,
    *,
    neighbors: Annotated[int | None, Positive, Parameter(help="Show only so many.")] = None,
    database: Database = None,
    snapshot: Snapshot = None,
    json: JsonFlag = False,
) -> None:
    result = open_result(folder, database=database, snapshot=snapshot)
    found = result.chunk(chunk)
    nearest = result.neighbors_of(chunk)[:neighbors] if result.has_map else []
    if json:
        print_json({**asdict(found), "neighbors": nearest})
    else:
        _print_chunks([found, *nearest])


def search(
    folder: Folder,
    text: Annotated[str, Parameter(help="What to look for.")],
    /,
    *,
    k: Annotated[int, Positive, Parameter(name="--k", help="How many chunks to print.")] = 5,
    query_prefix: Annotated[
        str | None,
        Parameter(
            help="Default: the folder's --query-prefix, the model's prompt for queries, "
            "or the prefix that the chunks had.",
        ),
    ] = None,
    model: Annotated[str | None, Parameter(help="The model's place, if it has moved.")] = None,
    devices: Annotated[str, Parameter(help="auto, cpu, cuda or cuda:N.")] = "auto",
    trust_remote_code: Annotated[bool, Parameter(help="Run the model's own Python code.")] = False,
    snapshot: Snapshot = None,
    json: JsonFlag = False,
) -> None:
    result = open_result(folder, snapshot=snapshot)
    from ..core.search.text_search import search_text

    nearest = search_text(result, text, k, model, query_prefix, devices, trust_remote_code)
    if json:
        print_json({"query": text, "neighbors": nearest})
    else:
        _print_chunks(list(nearest))


def verify(
    folder: Folder,
    /,
    *,
    sample: Annotated[int, Positive, Parameter(help="Rows to recompute by brute force.")] = 1024,
    seed: Annotated[
        int, Parameter(validator=validators.Number(gte=0), help="Chooses the sample.")
    ] = 1,
    database: Database = None,
    snapshot: Snapshot = None,
    json: JsonFlag = False,
) -> int:
    from ..core.job.verification import other_record, verify_folder

    if record := other_record(root := folder.expanduser().resolve()):
        if database or snapshot:
            raise InputError(f"--database and --snapshot are for maps, and {root} holds none.")
        return _print_verified(verify_folder(root, record), json)

    from ..core.retrieval.publish.verify import verify as verify_result
    from ..core.retrieval.summary import recall_text

    found = verify_result(open_result(folder, database=database, snapshot=snapshot), sample, [seed])
    for problem in found.problems:
        print_error(problem)
    if json:
        print_json({"ok": found.ok, **asdict(found)})
    elif found.ok:
        rows = [("Checksums", f"{found.pieces:,} pieces are intact")]
        if found.empty_slots is not None:
            rows += [
                ("Promises", f"hold in all {found.rows:,} rows"),
                ("Empty slots", f"{found.empty_slots:,}"),
            ]
        if found.recall is not None:
            recall = recall_text(found.recall, found.recall_interval, found.sampled_rows)
            rows.append(("Recall", recall))
        print_rows(rows)
    return 0 if found.ok else 1


def _print_verified(found: "Verified", json: bool) -> int:
    for problem in found.problems:
        print_error(problem)
    if json:
        print_json({"ok": found.ok, **asdict(found)})
    elif found.ok:
        intact = f"{found.files - len(found.only_read):,} files and {found.pieces:,} pieces"
        rows = [("Result", found.kind), ("Checksums", f"{intact} are intact")]
        rows += [("No checksum", f"{name} can be read") for name in found.only_read]
        if found.unlisted:
            rows.append(("Not listed", f"{len(found.unlisted):,}, such as {found.unlisted[0]}"))
        print_rows(rows)
    return 0 if found.ok else 1


def export(
    folder: Folder,
    /,
    *,
    to: Annotated[Path, Parameter(help="The file to write; for nemo, a folder.")],
    format: Annotated[
        Literal["parquet", "edges", "nemo", "faiss"],
        Parameter(
            help="parquet: a row for each chunk. edges: Parquet with a row for each pair. "
            "nemo: train, db and knn.idx. faiss: an index."
        ),
    ] = "parquet",
    faiss_factory: Annotated[
        str | None, Parameter(help="Default: the index of --search faiss, or else Flat.")
    ] = None,
    database: Database = None,
    snapshot: Snapshot = None,
    json: JsonFlag = False,
) -> None:
    from ..core.retrieval.exporting import export_result

    result, to = open_result(folder, database=database, snapshot=snapshot), to.expanduser()
    rows = export_result(result, to, format, faiss_factory)
    written = {"path": str(to.absolute()), "format": format, "rows": rows}
    print_result(written, [("Wrote", str(to)), ("Rows", f"{rows:,}")], json)


def _print_chunks(chunks: list[Chunk]) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False)
    for chunk in chunks:
        place = f"chunk {chunk.chunk_id}, document {one_line(chunk.document_id)}"
        if isinstance(chunk, Neighbor):
            console.print(Text.assemble((f"{chunk.score:.3f}", "bold green"), f"  {place}"))
        else:
            console.print(Text(place, "bold"))
        for name, value in chunk.fields.items():
            print(f"    {one_line(name)}: {one_line(str(value))}")
        if chunk.text:
            print(indent(printable(chunk.text).strip("\n"), "    "), end="\n\n")
