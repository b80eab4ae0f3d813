"""The flow that chains the jobs, as a nightly schedule would."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..core.checkpoints.account import Account
from ..core.checkpoints.settings import ImportSettings
from ..core.evaluation.findings import ContaminationSummary
from ..core.evaluation.settings import BenchmarkSettings, ContaminationSettings, MmluSettings
from ..core.evaluation.summary import MmluSummary
from ..core.retrieval.settings import KnnSettings
from ..core.retrieval.summary import Summary
from ..storage.errors import InputError
from ..storage.inputs.remote import require_local
from . import evaluation as evaluating
from .checkpoints import import_checkpoint
from .job_flow import job_flow
from .retrieval import knn
from .server.connection import announce_run


@dataclass(frozen=True)
class Refreshed:
    imported: Account | None
    map: Summary
    contamination: ContaminationSummary | None
    evaluation: MmluSummary | None


@job_flow(name="refresh")
def refresh(
    inputs: list[str],
    out: Path,
    settings: KnnSettings | None = None,
    checkpoint: Path | None = None,
    checkpoint_is: Literal["embedder", "language-model"] = "embedder",
    importing: ImportSettings | None = None,
    contamination: ContaminationSettings | None = None,
    evaluation: MmluSettings | None = None,
    retrieve: bool = False,
) -> Refreshed:
    """Import a checkpoint, update the map, check contamination and evaluate.

    Args:
        inputs: The corpus's files, folders or globs.
        out: The folder for the folders model, map, contamination and mmlu.
        settings: How the map is made.
        checkpoint: A checkpoint to import first.
        checkpoint_is: Which model the checkpoint's weights replace.
        importing: How it is imported. Default: into the model that it replaces.
        contamination: How leaked questions are sought. Default: on the evaluation's questions.
        evaluation: The model to score on MMLU, if any.
        retrieve: Put passages from the map's corpus in the evaluation's prompts.
    """
    announce_run()
    require_local(out)
    out, settings, imported = out.expanduser().absolute(), settings or KnnSettings(), None
    if checkpoint:
        replaced = settings if checkpoint_is == "embedder" else evaluation
        if replaced is None:
            raise InputError("The checkpoint is a language model, so `evaluation` is needed.")
        importing = importing or ImportSettings(into=replaced.model)
        imported = import_checkpoint(checkpoint, out / "model", importing)
        if checkpoint_is == "embedder":
            settings = settings.model_copy(update={"model": str(out / "model")})
        elif evaluation:
            evaluation = evaluation.model_copy(update={"model": str(out / "model")})
    mapped = knn(inputs, out / "map", settings)
    if evaluation and not contamination:
        same_questions = evaluation.model_dump(include=set(BenchmarkSettings.model_fields))
        contamination = ContaminationSettings(**same_questions)
    leaks = scores = None
    if contamination:
        leaks = evaluating.contamination(out / "map", out / "contamination", contamination)
    if evaluation:
        sources = {"contamination": str(out / "contamination")}
        sources |= {"retrieve_from": str(out / "map")} if retrieve else {}
        scores = evaluating.mmlu(out / "mmlu", evaluation.model_copy(update=sources))
    return Refreshed(imported, mapped, leaks, scores)
