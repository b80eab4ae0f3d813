"""The settings of the MMLU and contamination jobs. Each field is also a command-line flag."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, model_validator

from ..settings import Encoding, WorkerSettings

Protocol = Literal["original", "lm-eval", "generate"]


class BenchmarkSettings(WorkerSettings):
    data: Annotated[
        str | None,
        Field(description="MMLU's folder, tar or Parquet layout. Default: fetch cais/mmlu."),
    ] = None
    encoding: Encoding = None
    subjects: Annotated[
        str | None, Field(description="Subjects, separated by commas. Default: all.")
    ] = None
    limit: Annotated[
        int | None, Field(ge=1, description="Only the first questions of each subject.")
    ] = None


class MmluSettings(BenchmarkSettings):
    """Which model is asked MMLU's questions, and how."""

    model_config = ConfigDict(hide_input_in_errors=True)  # a refused --server may hold a secret

    model: Annotated[
        str,
        Field(min_length=1, description="A Hugging Face name or folder, or its name on --server."),
    ]
    protocol: Annotated[
        Protocol,
        Field(description="The authors' prompt, lm-eval's, or two generated tokens."),
    ] = "original"
    shots: Annotated[int, Field(ge=0, le=1000, description="Solved examples in a prompt.")] = 5
    max_input_length: Annotated[
        int | None,
        Field(ge=1, description="Tokens in a prompt. Default: 2048, or the model's lower limit."),
    ] = None
    min_accuracy: Annotated[
        float | None, Field(ge=0, le=1, description="Fail below this share, such as 0.6.")
    ] = None
    tokenizer: Annotated[
        str | None, Field(description="A tokenizer's name or folder. Default: the model's.")
    ] = None
    dtype: Annotated[
        Literal["auto", "float32", "float16", "bfloat16"],
        Field(description="The model's arithmetic. auto: float32 on CPU, as saved on CUDA."),
    ] = "auto"
    device_map: Annotated[
        str | None,
        Field(description="Spread one model over the GPUs: auto, balanced or sequential."),
    ] = None
    trust_remote_code: Annotated[
        bool, Field(description="Run the Python code that comes with the model.")
    ] = False
    server: Annotated[
        str | None,
        Field(description="An OpenAI-compatible server, such as http://localhost:8000/v1."),
    ] = None
    api_key_env: Annotated[
        str, Field(description="The name of the environment variable with the server's key.")
    ] = "OPENAI_API_KEY"
    concurrency: Annotated[
        int, Field(ge=1, le=1024, description="Requests to the server at one time.")
    ] = 8
    timeout: Annotated[float, Field(gt=0, description="Seconds to wait for a reply.")] = 120
    retries: Annotated[
        int, Field(ge=0, le=100, description="Further tries after a 429, a 5xx or a time-out.")
    ] = 5
    top_logprobs: Annotated[
        int, Field(ge=1, le=1000, description="How many likeliest tokens to ask the server for.")
    ] = 20
    retrieve_from: Annotated[
        str | None, Field(description="Put passages from this indexed corpus in each prompt.")
    ] = None
    passages: Annotated[int, Field(ge=1, le=64, description="Passages for each question.")] = 2
    contamination: Annotated[
        str | None,
        Field(description="A folder from `contamination`: score leaked and clean questions apart."),
    ] = None

    @model_validator(mode="after")
    def _flags_agree(self) -> Self:
        if not self.api_key_env.isidentifier() or self.api_key_env != self.api_key_env.upper():
            raise ValueError("--api-key-env takes a variable's name in capitals, not the key")
        several = self.workers > 1 or self.scheduler or "," in self.devices or self.devices == "all"
        if several and (self.server or self.device_map):
            raise ValueError("--server and --device-map run in one process, with no workers")
        if self.server is None:
            return self
        address = urlsplit(self.server)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError("--server must be an address such as http://localhost:8000/v1")
        if "@" in address.netloc or address.query:
            raise ValueError(
                "--server is logged, so it may hold no password or query. "
                "Put the key in OPENAI_API_KEY"
            )
        if self.dtype != "auto" or self.device_map:
            raise ValueError("--dtype and --device-map cannot change a model on a --server")
        return self

    def with_absolute_paths(self) -> Self:
        absolute = super().with_absolute_paths()
        return absolute.model_copy(update={"model": self.model}) if self.server else absolute


class ContaminationSettings(BenchmarkSettings):
    """What counts as one of MMLU's questions in a corpus."""

    min_overlap: Annotated[
        float,
        Field(ge=0.5, le=1, description="The share of a question's words that makes a copy."),
    ] = 0.75
    min_similarity: Annotated[
        float, Field(gt=0, le=1, description="The cosine that makes a suspected rewording.")
    ] = 0.75
    model: Annotated[
        str | None, Field(description="The corpus's embedding model, if it has moved.")
    ] = None
    tokenizer: Annotated[
        str | None, Field(description="The corpus's tokenizer, if it has moved.")
    ] = None
