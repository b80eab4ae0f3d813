"""The settings of the retrieval jobs. Each field is also a command-line flag."""

from typing import Annotated, Literal, Self

from pydantic import (
    ByteSize,
    Field,
    TypeAdapter,
    field_validator,
    model_validator,
)

from ..settings import Encoding, OnError, WorkerSettings

MAX_K = 4096


class RunSettings(WorkerSettings):
    """Where and in how many parts the work is done. These do not change an exact result."""

    shards: Annotated[
        int, Field(ge=1, description="Tasks to split each stage into. Any number gives one map.")
    ] = 1
    memory: Annotated[
        str | None,
        Field(description="The most to allocate on the host and on the device, such as 8GiB."),
    ] = None
    allow_shrink: Annotated[
        bool, Field(description="Update a result even if over half of its documents are gone.")
    ] = False

    @field_validator("memory")
    @classmethod
    def _is_a_size(cls, memory: str | None) -> str | None:
        if memory is not None:
            try:
                TypeAdapter(ByteSize).validate_python(memory)
            except ValueError:
                raise ValueError("write a size such as 500MB or 8GiB") from None
        return memory

    @property
    def memory_bytes(self) -> int | None:
        return int(TypeAdapter(ByteSize).validate_python(self.memory)) if self.memory else None


class IndexSettings(RunSettings):
    """How a corpus is read, chunked and embedded."""

    text_field: Annotated[str, Field(description="The field or column with the text.")] = "text"
    id_field: Annotated[
        str | None,
        Field(description="The field with a unique id. Default: id if present, else FILE:LINE."),
    ] = None
    encoding: Encoding = None
    on_error: OnError = "fail"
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
        Literal["auto", "exact", "clustered", "faiss"],
        Field(description="auto is exact while that costs little, and clustered after."),
    ] = "auto"
    recall: Annotated[
        float,
        Field(gt=0, le=1, description="The share of true neighbours that the map must hold."),
    ] = 0.95
    max_similarity: Annotated[
        float | None,
        Field(gt=-1, le=0.9999, description="Keep out near-copies: neighbours above this cosine."),
    ] = None
    faiss_factory: Annotated[
        str | None,
        Field(description="A Faiss factory string. Default: an IVF-PQ sized for the corpus."),
    ] = None
    faiss_index: Annotated[
        str | None,
        Field(description="A Faiss index file of the vectors to search, or a trained empty one."),
    ] = None
    seed: Annotated[
        int, Field(ge=0, lt=1 << 31, description="Draws the samples for training and tuning.")
    ] = 0

    @model_validator(mode="after")
    def _faiss_flags_apply(self) -> Self:
        if self.faiss_factory and self.faiss_index:
            raise ValueError("Give --faiss-factory or --faiss-index, not both")
        if (self.faiss_factory or self.faiss_index) and self.search not in ("auto", "faiss"):
            raise ValueError(f"--search {self.search} uses no --faiss-factory or --faiss-index")
        return self

    @property
    def method(self) -> Literal["auto", "exact", "clustered", "faiss"]:
        return "faiss" if self.faiss_factory or self.faiss_index else self.search


class NeighborsSettings(SearchSettings):
    """How vectors that already exist become a map of nearest neighbours."""

    groups: Annotated[
        str | None,
        Field(description="A .npy or Parquet file with each row's group, which it may not match."),
    ] = None
    group_column: Annotated[
        str | None,
        Field(description="The Parquet column with the groups, in --groups or beside the vectors."),
    ] = None
    vector_column: Annotated[
        str | None, Field(description="The Parquet column with the vectors, if there are several.")
    ] = None


class KnnSettings(SearchSettings, IndexSettings):
    """How a corpus becomes a map of nearest neighbours."""

    database: Annotated[
        str | None,
        Field(description="Find neighbours in this folder, made by `nearfield index` or `knn`."),
    ] = None
    keep_same_document: Annotated[
        bool, Field(description="Exclude only the chunk itself, not its whole document.")
    ] = False
