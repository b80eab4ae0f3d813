"""The settings of `negatives` made definite, and the checks that come before any work."""

from dataclasses import dataclass
from pathlib import Path

from ...compute.device_names import resolve_devices
from ...corpus.job import TextJob
from ...embed.embedding import Embedding, resolve_embedding
from ...embed.memory import embedding_memory
from ...models.fingerprints import model_fingerprint
from ...models.locating import locate_model
from .inputs import Inputs
from .settings import NegativesSettings


@dataclass(frozen=True, kw_only=True)
class NegativesJob(TextJob):
    settings: NegativesSettings
    columns: list[str]  # of the queries and the positives, in the result
    understood: str
    documents: Embedding
    queries: Embedding
    cross_encoder: tuple[Path, str] | None  # with its fingerprint

    def reserved(self, documents: int, longest: int) -> int:
        models = [self.documents.model, *(self.cross_encoder or ())[:1]]
        return super().reserved(documents, 0) + sum(
            embedding_memory(one, documents) for one in models
        )


def prepare_negatives(root: Path, settings: NegativesSettings, inputs: Inputs) -> NegativesJob:
    devices = resolve_devices(settings.devices)
    files = [file for file, _ in (*inputs.pairs, *inputs.queries, *inputs.corpus)]
    asked = settings.prefix, settings.precision, devices[0], settings.trust_remote_code
    embedding, scorer = resolve_embedding(settings.model, *asked, task="document"), None
    if settings.cross_encoder:
        folder = locate_model(settings.cross_encoder, "--cross-encoder", settings.trust_remote_code)
        scorer = folder, model_fingerprint(folder, settings.trust_remote_code)
    job = NegativesJob(
        root=root,
        settings=settings.model_copy(update={"model": settings.model_name}),  # as it is recorded
        devices=devices,
        paths_read=(
            files[0].path,
            files[-1].path,
            embedding.model,
            *(scorer or ())[:1],
        ),
        columns=inputs.columns,
        understood=inputs.understood,
        documents=embedding,
        queries=embedding.for_queries(settings.query_prefix),
        cross_encoder=scorer,
    )
    job.memory(0, 0)
    return job
