"""datatrove and the MinHash libraries, each from files to files, on all cores."""

import os
import string
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import orjson
import xxhash
from datatrove.utils.hashes import xxhash as datatrove_hashes

CORES = len(os.sched_getaffinity(0))
BANDS, ROWS = 16, 8
_SPACES = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))


def _files(corpus: Path) -> list[Path]:
    return sorted(corpus.iterdir())


def _texts(path: Path) -> Iterator[str]:
    with path.open("rb") as lines:
        yield from (orjson.loads(line)["text"] for line in lines)


def _words(text: str) -> list[bytes]:
    return text.lower().encode().translate(_SPACES).split()


def _write(corpus: Path, out: Path, dropped: Iterable[bool]) -> None:
    out.mkdir()
    marks = iter(dropped)
    for path in _files(corpus):
        with path.open("rb") as lines, (out / path.name).open("wb") as file:
            file.writelines(line for line in lines if not next(marks))


def _rensa_digests(path: Path) -> np.ndarray:
    from rensa import RMinHash

    digests = []
    for words in map(_words, _texts(path)):
        sketch = RMinHash(BANDS * ROWS, 0)
        grams = zip(*(words[n:] for n in range(5)), strict=False)
        sketch.update(list(map(b" ".join, grams)) or [b" ".join(words)])
        digests.append(sketch.digest())
    return np.array(digests, np.uint32)


def rensa(corpus: Path, out: Path) -> None:
    with ProcessPoolExecutor(CORES, get_context("fork")) as pool:
        digests = np.concatenate(list(pool.map(_rensa_digests, _files(corpus))))
    dropped = np.zeros(len(digests), bool)
    for band in np.hsplit(digests, BANDS):
        keys = np.ascontiguousarray(band).view(f"V{4 * ROWS}")[:, 0]
        _, firsts, alike = np.unique(keys, return_index=True, return_inverse=True)
        dropped |= firsts[alike] != np.arange(len(keys))
    _write(corpus, out, dropped)


def rensa_sampling(corpus: Path, out: Path) -> None:
    """Its fastest pipeline, which samples single words."""
    from rensa import RMinHash, RMinHashLSH

    words = [_words(text) for path in _files(corpus) for text in _texts(path)]
    matrix = RMinHash.digest_matrix_from_token_sets_rho(words, BANDS * ROWS, 0)
    index = RMinHashLSH(0.8, BANDS * ROWS, 8)
    _write(corpus, out, index.insert_matrix_and_query_duplicate_flags(matrix))


def gaoya(corpus: Path, out: Path) -> None:
    from gaoya.minhash import MinHashStringIndex

    texts = [text for path in _files(corpus) for text in _texts(path)]
    index = MinHashStringIndex(32, 0.7, BANDS, ROWS, None, "word", True, (5, 5), "vec")
    index.par_bulk_insert_docs(list(range(len(texts))), texts)
    found = index.par_bulk_query(texts)
    _write(corpus, out, (min(alike, default=n) < n for n, alike in enumerate(found)))


def _hash_text(text: str) -> int:
    return xxhash.xxh64_intdigest(text.encode())


datatrove_hashes.xxhash64 = _hash_text  # it passes text, which xxhash 4 no longer takes


def datatrove_runner(work: Path) -> Callable[..., None]:
    from datatrove.executor import LocalPipelineExecutor

    def run(*steps: object, tasks: int = CORES) -> None:
        logs = str(work / f"logs-{len(list(work.glob('logs-*')))}")
        LocalPipelineExecutor([*steps], tasks, min(CORES, tasks), logs, start_method="fork").run()

    return run


def datatrove_minhash(corpus: Path, out: Path, *last_steps: object) -> None:
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    run = datatrove_runner(work := out.with_suffix(".work"))
    signatures, pairs, clusters = (str(work / name) for name in ("signatures", "pairs", "clusters"))
    run(JsonlReader(str(corpus)), minhash.MinhashDedupSignature(signatures))
    run(minhash.MinhashDedupBuckets(signatures, pairs), tasks=minhash.MinhashConfig().num_buckets)
    run(minhash.MinhashDedupCluster(pairs, clusters), tasks=1)
    writer = JsonlWriter(str(out), compression=None)
    run(JsonlReader(str(corpus)), minhash.MinhashDedupFilter(clusters), writer, *last_steps)


def datatrove_index(pairs: Iterable[tuple[str, str]], folder: Path) -> None:
    """Of questions and answers. Its own `run` would fetch them with lighteval."""
    from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontIndexer

    NGramsDecontIndexer._requires_dependencies = []
    config = NGramsDecontConfig(find_query_ngrams=True)
    indexer = NGramsDecontIndexer(str(folder), config=config)
    hashes = {one for question, answer in pairs for one in indexer.compute_hashes(answer, question)}
    folder.mkdir(exist_ok=True)
    np.array(list(hashes), config.hash_config.np_descr).tofile(folder / "mmlu.index.hashes")


def datatrove_filter(corpus: Path, index: Path, out: Path) -> None:
    from datatrove.pipeline.decont import NGramsDecontFilter
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    steps = JsonlReader(str(corpus)), NGramsDecontFilter(str(index))
    datatrove_runner(out.with_suffix(".work"))(*steps, JsonlWriter(str(out), compression=None))
