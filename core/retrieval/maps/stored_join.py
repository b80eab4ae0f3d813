"""The join of stored corpora, under the rule of which chunks may not be neighbours."""

import numpy as np

from ....storage.arrays import Computed, Indirect, Rows
from ....storage.corpus.document_table import Groups
from ....storage.corpus.reader import Corpus
from ....storage.corpus.result import Result
from ....storage.corpus.vectors import ChunkVectors
from ....storage.hashing import short_keys
from ...search.join import Join, Side


def corpus_join(
    corpus: Corpus,
    vectors: Rows,
    database: Result | None,
    keep_same_document: bool,
    ceiling: float,
    given: Groups | None = None,
) -> Join:
    if given:
        side = targets = Side(vectors, Indirect(given.groups, corpus.chunk_documents))
        if database:
            theirs = Indirect(given.database_groups, database.corpus.chunk_documents)
            targets = Side(database.chunk_vectors, theirs)
        return Join(side, targets, ceiling)
    if database is None:
        groups = Computed(len(corpus), np.asarray) if keep_same_document else corpus.chunk_documents
        side = Side(vectors, groups)
        return Join(side, side, ceiling)
    groups_of = _chunk_identities if keep_same_document else _document_contents
    targets = Side(database.chunk_vectors, groups_of(database.corpus))
    return Join(Side(vectors, groups_of(corpus)), targets, ceiling)


def result_join(result: Result) -> Join:
    database = result.database if result.manifest.database else None
    settings = result.manifest.settings
    ceiling = np.inf if settings["max_similarity"] is None else settings["max_similarity"]
    keep_same_document = settings.get("keep_same_document", False)
    rules = keep_same_document, ceiling, result.groups
    return corpus_join(result.corpus, result.chunk_vectors, database, *rules)


def as_given(join: Join) -> Join:
    """With the precise vectors of each side that has them, if the targets do."""

    def precise(side: Side) -> Side:
        kept = side.vectors.precise if isinstance(side.vectors, ChunkVectors) else None
        return side if kept is None else Side(kept, side.groups)

    if (targets := precise(join.targets)) is join.targets:
        return join
    queries = targets if join.is_self_join else precise(join.queries)
    return Join(queries, targets, join.ceiling, is_precise=True)


def _document_contents(corpus: Corpus) -> Rows:
    return Indirect(short_keys(corpus.table.content_hashes), corpus.chunk_documents)


def _chunk_identities(corpus: Corpus) -> Rows:
    """Across corpora, a chunk is itself where document, place and text all agree."""
    contents = _document_contents(corpus)

    def identities(chunks: np.ndarray) -> np.ndarray:
        texts = short_keys(corpus.text_keys[chunks])
        # Times three, as a one-chunk document has its text's hash and would otherwise cancel it.
        return 3 * contents[chunks] + texts + corpus.token_offsets(chunks)

    return Computed(len(corpus), identities)
