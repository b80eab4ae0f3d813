"""The files of a run, and how each is read: the pairs, the corpus, and the texts of query ids."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ....storage.errors import InputError
from ....storage.formats.corpus_formats import FORMATS
from ....storage.formats.documents import Fields
from ....storage.formats.fields import plain
from ....storage.inputs.finding import InputFile
from ....storage.inputs.first_records import first_records
from ...corpus.files import check_local_inputs, corpus_fields, text_files
from .fields import names
from .fields.layout import Layout
from .fields.names import is_a
from .fields.understanding import has_titles, sample_pairs, understand
from .settings import NegativesSettings

_ADDED = re.compile(r"negative(_\d+)?|labels?|scores?")
_QUERIES = Fields(text_flag="the text field")  # --text-field is for the corpus

Source = tuple[InputFile, Fields]


@dataclass(frozen=True)
class Inputs:
    pairs: list[Source]
    corpus: list[Source]
    queries: list[Source]
    layout: Layout  # of the first file. The others' have ids where it has
    columns: list[str]  # of the result
    understood: str


def precheck(pairs: Sequence[str], root: Path, settings: NegativesSettings) -> None:
    check_local_inputs(pairs, root, settings.for_pairs())
    check_local_inputs(settings.queries, root, settings.for_pairs())
    check_local_inputs(settings.corpus, root, settings)


def find_inputs(pairs: Sequence[str], root: Path, settings: NegativesSettings) -> Inputs:
    files = text_files(pairs, root, settings.for_pairs())
    others = text_files(settings.corpus, root, settings) if settings.corpus else []
    own, layouts, titled, headerless = _pair_sources(files, settings)
    layout, fields = layouts[0], replace(corpus_fields(settings), id=None, titled=titled)
    corpus, queries = [(file, fields) for file in others], []
    if layout.positive_is_id:
        if not others:
            raise InputError(
                f"{layout.positive!r} of {files[0].path} holds ids. Name their passages with "
                "--corpus."
            )
        fields = replace(fields, id=settings.id_field, titled=True)
        corpus = [_with_ids(file, fields, names.PASSAGE_ID) for file in others]
    if layout.query_is_id:
        named = settings.queries or [str(_queries_near(files[0], layout, others))]
        found = text_files(named, root, settings.for_pairs())
        queries = [_with_ids(file, _QUERIES, names.QUERY_ID) for file in found]
    understood = "; ".join(dict.fromkeys(_described(one, queries) for one in layouts))
    understood += ", passages with their titles" * titled
    return Inputs(own, corpus, queries, layout, _columns(layout, headerless), understood)


def _pair_sources(
    files: Sequence[InputFile], settings: NegativesSettings
) -> tuple[list[Source], list[Layout], bool, bool]:
    """Also whether the passages have titles, and whether the first file has no header."""
    sources, layouts, titled, headerless = [], [], False, False
    for file in files:
        first = sample_pairs(file, settings)
        if not (first.names or first.fault) and len(files) > 1:
            continue  # an empty shard
        layouts.append(layout := understand(first, settings, layouts[-1] if layouts else None))
        if len({(one.query_is_id, one.positive_is_id) for one in (layouts[0], layout)}) > 1:
            raise InputError(
                f"Of {sources[0][0].path} and {file.path}, one holds ids and the other texts. "
                "Give each a run of its own."
            )
        titled |= has_titles(first, layout)
        headerless = headerless if sources else first.is_headerless
        sources.append((file, Fields(layout.query, pairs=layout, table=first.table)))
    if not sources:
        raise InputError(f"{files[0].path} and the other files hold no pairs.")
    return sources, layouts, titled, headerless


def _columns(layout: Layout, headerless: bool) -> list[str]:
    query = "query" if headerless or layout.query_is_id else layout.query
    positive = "positive" if headerless or layout.positive_is_id else layout.positive
    for name in filter(_ADDED.fullmatch, (query, positive)):
        raise InputError(f"The result has a column {name!r} of its own. Rename that field.")
    return [query, positive]


def _described(layout: Layout, queries: list[Source]) -> str:
    asked = f" (ids in {queries[0][0].path.name})" if queries else ""
    fields = " and ".join(map(repr, (layout.positive, *layout.more)))
    found = " (ids in the corpus)" * layout.positive_is_id
    where = f" where {layout.labels.described()}" if layout.labels else ""
    return f"query {layout.query!r}{asked}, positive {fields}{found}{where}"


def _queries_near(qrels: InputFile, layout: Layout, corpus: Sequence[InputFile]) -> Path:
    """BEIR has them a folder up. MS MARCO has a file for each split."""
    for folder in (*qrels.path.parents[:2], *(file.path.parent for file in corpus[:1])):
        found = sorted(set(folder.glob("queries*")) - {qrels.path})
        split = set(re.findall("train|dev|valid|test|eval", qrels.path.name))
        splits = {one: set(re.findall("train|dev|valid|test|eval", one.name)) for one in found}
        found = [one for one in found if splits[one] & split] or [n for n in found if not splits[n]]
        if len(found) == 1:
            return found[0]
        if found:
            break
    raise InputError(
        f"{layout.query!r} of {qrels.path} holds ids. Name the file of their texts with --queries."
    )


def _with_ids(file: InputFile, fields: Fields, own_id: re.Pattern[str]) -> Source:
    """A file in which the pairs' ids are looked up."""
    if not FORMATS[file.format].has_fields:
        return file, fields
    given = [plain(one) for one in (fields.text, fields.id) if one]
    first = first_records(file, lambda name: names.is_usual(name) or plain(name) in given)
    if first.is_headerless or first.header_in_doubt:
        first = first_records(file, names.is_usual, headerless=True)
        if len(first.names) != 2:
            raise InputError(f"{file.path} needs a first line that names its id and text columns.")
        return file, replace(fields, id=first.names[0], text=first.names[1], table=first.table)
    ids = (name for one in (own_id, names.ID) for name in first.names if is_a(one, name))
    if not (name := fields.id or next(ids, None)) and first.names:
        remedy = "Name it with --id-field" if own_id is names.PASSAGE_ID else "Call it _id"
        raise InputError(f"{file.path} has no usual field of ids for the pairs to name. {remedy}.")
    usual = names.PASSAGE if own_id is names.PASSAGE_ID else names.QUERY
    if fields.text == "text" and "text" not in map(plain, first.names):
        fields = replace(fields, text=next((n for n in first.names if is_a(usual, n)), "text"))
    return file, replace(fields, id=name)
