"""The flags of NeMo's scripts. Argparse reads them, so that abbreviations mean what they did."""

from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Callable
from typing import Any, NoReturn

from ..storage.errors import InputError

_EPILOG = "--json prints one JSON object. docs/nemo.md lists each difference from NeMo's script."


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def flag(self, name: str, help: str, default: Any = None, **options: Any) -> None:
        if default is False:
            options["action"] = "store_true"
        elif default is not None:
            help = f"{help} (default: %(default)s)"
        self.add_argument(name, help=help, default=default, **options)


def _at_least(lowest: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < lowest:
            raise ArgumentTypeError(f"{text} is below {lowest}")
        return int(text)

    return integer


def fraction(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise ArgumentTypeError(f"{text} is not above 0 and at most 1")
    return float(text)


def encoding(name: str) -> str | None:
    from ..core.job.settings import known_encoding

    return known_encoding(name)


_COUNT = _at_least(1)


def nemo_parser() -> ArgumentParser:
    parser = _Parser(prog="nearfield nemo", description="Stand-ins for NeMo's RETRO scripts.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add, summary in (
        ("preprocess", _preprocess, "Tokenise a corpus, as preprocess_data_for_megatron.py."),
        ("build-index", _build_index, "Index a dataset in Faiss, as build_retrieval_index.py."),
        ("build-knn-map", _build_map, "Find each chunk's neighbours, as build_knn_map_index.py."),
        ("exam", _exam, "Print chunks beside their neighbours, as exam_knn_map_quality.py."),
        ("audit", _audit, "Count a map's faults and, given the model, measure its recall."),
    ):
        options = {"epilog": _EPILOG, "formatter_class": RawDescriptionHelpFormatter}
        command: Any = commands.add_parser(name, help=summary, description=summary, **options)
        add(command)
        _tokenizer(command)
    return parser


def _tokenizer(parser: _Parser) -> None:
    parser.flag("--tokenizer-library", "huggingface, megatron or sentencepiece")
    parser.flag("--tokenizer-type", "a hub name or folder; for megatron, such as GPT2BPETokenizer")
    parser.flag("--tokenizer-model", "a SentencePiece model file")
    parser.flag("--vocab-file", "a vocabulary to use instead of the type's own")
    parser.flag("--merge-file", "the BPE merges of --vocab-file")
    parser.flag("--delimiter", "refused: the tabular tokenizer is not supported")


def _workers(parser: _Parser) -> None:
    parser.flag("--workers", "threads that tokenise (default: all cores)", type=_COUNT)


def _encoder(parser: _Parser, model: str | None) -> None:
    parser.flag("--sentence_transformer_model", "the encoder, by name or folder", model)
    parser.flag(
        "--batch_size", "the most texts that the encoder is given at once", 4000, type=_COUNT
    )
    parser.flag("--trust-remote-code", "run the Python code that comes with the encoder", False)
    parser.flag("--devices", "GPUs such as 0,1,2,3, or cpu or cpu,cpu (default: every GPU, or cpu)")
    _workers(parser)


def _stages(parser: _Parser, stages: list[int], meaning: str) -> None:
    parser.flag("--stage", f"{meaning}; without it, everything", type=int, choices=stages)
    parser.flag("--output_file", "the file to write", required=True)
    parser.flag("--input_file", "the prefix of a retrieval dataset")
    parser.flag("--shard_id", "stage 1: this shard, from 0", type=_at_least(0))
    parser.flag("--total_shards", "stage 1: the number of shards; stage 2 checks it", type=_COUNT)
    parser.flag("--shard_index_input", "stage 2: how the shards' paths start")
    _encoder(parser, "bert-base-nli-mean-tokens")


def _preprocess(parser: _Parser) -> None:
    parser.flag("--input", "a JSON Lines file, perhaps compressed, or a folder", required=True)
    parser.flag("--output-prefix", "writes PREFIX_KEY_document.bin and .idx", required=True)
    parser.flag("--json-keys", "the fields to read, one dataset each", ["text"], nargs="+")
    parser.flag("--dataset-impl", "retmmap for RETRO, or mmap", "mmap")
    parser.flag("--need-pad-id", "add a pad token if there is none; retmmap needs this", False)
    parser.flag("--retrieval-db", "make a database, whose chunks have continuations", False)
    parser.flag("--append-eod", "end each document with the end-of-sequence token", False)
    parser.flag("--chunk_size", "tokens in a chunk", 64, type=_COUNT)
    parser.flag("--chunk_stride_size", "tokens from one chunk to the next", 64, type=_COUNT)
    parser.flag("--text_file", "each line of the input is a document", False)
    parser.flag("--split-sentences", "split documents with NLTK's Punkt", False)
    parser.flag("--keep-newlines", "keep the white space between sentences", False)
    parser.flag("--apply-ftfy", "repair the text with ftfy first", False)
    parser.flag("--preproc-folder", "--input is a folder", False)
    parser.flag("--files-filter", "a glob inside that folder", "**/*.json*")
    parser.flag("--encoding", "the input's encoding (default: detect it)", type=encoding)
    parser.flag("--log-interval", "documents between progress lines", 100, type=_COUNT)
    parser.flag("--use-fast", "fast tokenizers are always used where they exist", False)
    _workers(parser)


def _build_index(parser: _Parser) -> None:
    _stages(parser, [0, 1, 2], "0 trains, 1 fills a shard, 2 merges")
    parser.flag("--train_index_size", "chunks to train on (default: 40 a list)", type=_COUNT)
    parser.flag("--percent", "the leading share of the documents to index", 1.0, type=fraction)
    parser.flag("--subquantizers", "bytes for each vector", 8, type=_COUNT)
    parser.flag("--no_pq", "do not compress the vectors", False)
    parser.flag("--faiss_factory", "a Faiss factory string, instead of IVF-PQ")
    parser.flag("--faiss_factory_metric", "its metric", "IP", choices=["IP", "L2"])
    parser.flag("--train_chunk_size", "chunks in each block that is added", 10_000, type=_COUNT)
    parser.flag("--learned_index", "the output of stage 0")


def _build_map(parser: _Parser) -> None:
    _stages(parser, [1, 2], "1 searches a shard, 2 merges")
    parser.flag("--faiss_index", "the index of the database")
    parser.flag("--K_neighbors", "neighbours for each chunk", 16, type=_COUNT)
    parser.flag("--remove_duplicate", "leave out the chunk's own document", False)
    parser.flag("--dedup_margin", "extra results in the first fetch", 2, type=_at_least(0))
    parser.flag("--nprobe", "lists to search", 10, type=_COUNT)
    parser.flag("--process_chunk_size", "chunks in each block", 10_000, type=_COUNT)


def _mapped_datasets(parser: _Parser) -> None:
    parser.flag("--input_data_prefix", "the prefix of the training dataset", required=True)
    parser.flag("--input_retrieval_prefix", "the prefix of the database", required=True)
    parser.flag("--knn_index", "the map", required=True)


def _exam(parser: _Parser) -> None:
    _mapped_datasets(parser)
    parser.flag("--chunk_ids", "the chunks to show (default: 1 3 5 7)", type=int, nargs="+")
    parser.flag("--neighbors", "show only so many", type=_COUNT)


def _audit(parser: _Parser) -> None:
    _mapped_datasets(parser)
    _encoder(parser, None)
    parser.flag("--faiss_index", "an index from build-index, whose embeddings are then used")
    parser.flag("--sample", "rows to measure the recall on, given the model", 1024, type=_COUNT)
