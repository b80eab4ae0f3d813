"""The settings of the retrieval jobs. Each field is also a command-line flag."""

import os
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_K = 4096


class RunSettings(BaseModel):
    """Where and in how many parts the work is done. These do not change the result."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    devices: Annotated[
        str, Field(description="auto (the first GPU, else the CPU), cpu, cuda or cuda:N.")
    ] = "auto"
    shards: Annotated[
        int, Field(ge=1, description="Tasks to split each stage into. Any number gives one map.")
    ] = 1

    def with_absolute_paths(self) -> Self:
        """A copy that means the same from any working folder."""
        changes = {}
        for name in ("model", "tokenizer", "database"):
            if value := getattr(self, name, None):
                path = os.path.expanduser(value)
                if name == "database" or os.path.exists(path):
                    changes[name] = os.path.abspath(path)
        return self.model_copy(update=changes)


class IndexSettings(RunSettings):
    """How a corpus is read, chunked and embedded."""

    text_field: Annotated[str, Field(description="The field or column with the text.")] = "text"
    id_field: Annotated[
        str | None,
        Field(description="The field with a unique id. Default: id if present, else FILE:LINE."),
    ] = None
    on_error: Annotated[
        Literal["fail", "skip"],
        Field(description="Stop at a bad record, or list it in a Parquet file and go on."),
    ] = "fail"
    tokenizer: Annotated[
        str,
        Field(
            min_length=1,
            description="The tokenizer that chunks are counted in: a Hugging Face name or folder, "
            "or a SentencePiece model file.",
        ),
    ] = "openai-community/gpt2"
    chunk_size: Annotated[int, Field(ge=1, le=1 << 20, description="Tokens in a chunk.")] = 64
    stride: Annotated[
        int | None,
        Field(ge=1, description="Tokens from one chunk's start to the next. Default: no overlap."),
    ] = None
    append_eod: Annotated[
        bool, Field(description="End each document with the end-of-document token.")
    ] = False
    model: Annotated[
        str, Field(min_length=1, description="A sentence-transformers model, by name or folder.")
    ] = "sentence-transformers/all-MiniLM-L6-v2"
    prefix: Annotated[
        str | None,
        Field(description="Text put before each chunk. Default: the model's own prompt, if any."),
    ] = None
    precision: Annotated[
        Literal["auto", "float32", "float16", "bfloat16"],
        Field(description="The model's arithmetic. auto: float32 on CPU, float16 on CUDA."),
    ] = "auto"

    @model_validator(mode="after")
    def _stride_skips_nothing(self) -> Self:
        if self.stride and self.stride > self.chunk_size:
            raise ValueError(
                f"--stride {self.stride} is above --chunk-size {self.chunk_size}, "
                "which would leave tokens out"
            )
        return self


class SearchSettings(RunSettings):
    """How neighbours are found."""

    k: Annotated[int, Field(ge=1, le=MAX_K, description="Neighbours for each chunk.")] = 16
    search: Annotated[
        Literal["auto", "exact"], Field(description="The search method. auto is exact.")
    ] = "auto"


class KnnSettings(SearchSettings, IndexSettings):
    """How a corpus becomes a map of nearest neighbours."""

    database: Annotated[
        str | None,
        Field(description="Find neighbours in this folder, made by `nearfield index` or `knn`."),
    ] = None
    keep_same_document: Annotated[
        bool, Field(description="Exclude only the chunk itself, not its whole document.")
    ] = False
