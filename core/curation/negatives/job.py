"""The settings of `negatives` made definite, and the checks that come before any work."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ....storage.curation.field_names import field_names
from ....storage.errors import InputError
from ....storage.inputs.documents import Fields
from ....storage.inputs.fields import plain
from ....storage.inputs.finding import InputFile
from ....storage.inputs.text_files import reading_as
from ...devices import limit_device_memory, resolve_devices
from ...model_files import locate_model, model_fingerprint
from ...retrieval.job import Embedding, resolve_embedding
from ...retrieval.memory import embedding_memory
from ..job import CurationJob
from .settings import NegativesSettings

_NO_TEXT = re.compile(r"|(.*[_ -])?id|[qp]id|docid|index|idx|unnamed: \d+|label|score")
_WORDS_OF_A_NAME = 3
_ADDED = re.compile(r"negative(_\d+)?|labels?|scores?")


@dataclass(frozen=True, kw_only=True)
class NegativesJob(CurationJob):
    settings: NegativesSettings
    fields: Fields
    documents: Embedding
    queries: Embedding
    cross_encoder: tuple[Path, str] | None  # with its fingerprint

    @property
    def columns(self) -> list[str]:
        return [self.fields.text, self.fields.paired or ""]

    def reserved(self, documents: int, longest: int) -> int:
        models = [self.documents.model, *(self.cross_encoder or ())[:1]]
        return super().reserved(documents, 0) + sum(
            embedding_memory(one, documents) for one in models
        )


def prepare_negatives(
    root: Path, settings: NegativesSettings, files: Sequence[InputFile], others: Sequence[InputFile]
) -> NegativesJob:
    fields, devices = pair_fields(files, settings), resolve_devices(settings.devices)
    limit_device_memory(devices[0], settings.memory_bytes)
    asked = settings.prefix, settings.precision, devices[0], settings.trust_remote_code
    embedding, scorer = resolve_embedding(settings.model, *asked, task="document"), None
    if settings.cross_encoder:
        folder = locate_model(settings.cross_encoder, "--cross-encoder", settings.trust_remote_code)
        scorer = folder, model_fingerprint(folder, settings.trust_remote_code)
    job = NegativesJob(
        root=root,
        settings=settings,
        devices=devices,
        paths_read=(
            files[0].path,
            [*files, *others][-1].path,
            embedding.model,
            *(scorer or ())[:1],
        ),
        fields=fields,
        documents=embedding,
        queries=embedding.for_queries(settings.query_prefix),
        cross_encoder=scorer,
    )
    job.memory(0, 0)
    return job


def pair_fields(files: Sequence[InputFile], settings: NegativesSettings) -> Fields:
    labels = "--query-field", "--positive-field"
    for file in (file for file in files if file.format not in ("jsonl", "parquet", "table")):
        raise InputError(f"{file.path} has no fields. Pairs need JSON, Parquet, Arrow or CSV.")
    with reading_as(settings.encoding, "--encoding"):
        names = field_names(files[0])
    given = settings.query_field, settings.positive_field
    free = (name for name in names if plain(name) not in [plain(one or "\0") for one in given])
    query, positive = (one or next(free, None) for one in given)
    advice = f"Choose among {[name[:40] for name in names[:12]]} with {' and '.join(labels)}."
    if query is None or positive is None or plain(query) == plain(positive):
        raise InputError(
            f"{files[0].path} needs a field for the query and another for the positive. {advice}"
        )
    for name in (name for name, asked in zip((query, positive), given, strict=True) if not asked):
        if files[0].format == "table" and len(name.split()) > _WORDS_OF_A_NAME:
            raise InputError(f"{files[0].path} needs a first line that names its columns.")
        if _NO_TEXT.fullmatch(plain(name)):
            raise InputError(f"The field {name!r} of {files[0].path} is hardly text. {advice}")
    for name in filter(_ADDED.fullmatch, (query, positive)):
        raise InputError(f"The result has a column {name!r} of its own. Rename that field.")
    return Fields(query, None, False, labels[0], paired=positive, paired_label=labels[1])
