"""A model and the way in which it is run, which together decide a vector."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from ...storage.corpus.result import Result
from ...storage.errors import InputError
from ...storage.folder.manifest import Manifest
from ...storage.hashing import fingerprint
from ..models.fingerprints import model_fingerprint
from ..models.locating import locate_model
from .settings import DEFAULT_MODEL


@dataclass(frozen=True)
class Embedding:
    model: Path
    model_fingerprint: str
    prefix: str | None
    precision: str
    device: str
    trusted: bool = False  # its own code may run
    task: str | None = None  # query or document. None takes the model's default prompt and route.
    fallback_prefix: str | None = None  # if the model has no prompt for the task
    is_default: bool = field(default=False, compare=False)  # the user named no model
    as_stored: bool = False  # it serves vectors that exist, and so runs as it did for them

    @property
    def fingerprint(self) -> str:
        use = [self.task, self.fallback_prefix] if self.task else []
        return fingerprint(self.model_fingerprint, self.prefix, self.precision, *use)

    def for_queries(self, prefix: str | None) -> "Embedding":
        """The counterpart of this embedding of documents."""
        if self.task is None:
            return self if prefix is None else replace(self, prefix=prefix)
        return replace(self, task="query", prefix=prefix, fallback_prefix=self.prefix)


def resolve_embedding(
    model: str | None,
    prefix: str | None,
    precision: str,
    device: str,
    trusted: bool = False,
    flag: str = "--model",
    task: str | None = None,
    built: Manifest | None = None,
) -> Embedding:
    """`built` is the result that the vectors are for, if there is one."""
    folder = locate_model(DEFAULT_MODEL if model is None else model, flag, trusted)
    known = model_fingerprint(folder, trusted)
    if precision == "auto" and device == "cpu":
        precision = "float32"
    elif precision == "auto":
        from .precision import fastest_precision

        kept = _half_precision_of(built, known)
        precision = kept or fastest_precision(folder, known, device, trusted)
    return Embedding(
        folder, known, prefix, precision, device, trusted, task, is_default=model is None
    )


def _half_precision_of(built: Manifest | None, model: str) -> str | None:
    """A folder keeps it, since another verdict of the probe would embed everything again."""
    stored = built.settings.get("precision") if built and built.model_fingerprint == model else None
    return None if stored == "float32" else stored


def require_same_model(result: Result, model: str, embedding: Embedding) -> None:
    if result.manifest.model_fingerprint != embedding.model_fingerprint:
        if result.manifest.settings.get("trust_remote_code") and not embedding.trusted:
            raise InputError(
                f"{result.path} was embedded with a model's own code. If you trust it, pass "
                "--trust-remote-code."
            )
        raise InputError(
            f"{result.path} was embedded with the model {result.manifest.settings.get('model')}, "
            f"and the files of --model {model} differ from what that held. "
            "Vectors of different models cannot be compared: use the same --model for both."
        )
