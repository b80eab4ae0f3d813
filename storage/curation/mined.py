"""What the job that mines negatives keeps of its work."""

from ..folder.contents import Array, Fact
from ..folder.pieces import Piece


class TextsPiece(Piece):
    """Distinct texts, in the order in which they first appear."""

    kind = "texts"
    keys, documents = Array(), Array()  # each one's hash, and the first document that has it


class PairsPiece(Piece):
    """Each query's distinct positives, as numbers of passages."""

    kind = "texts"
    positives, offsets = Array(), Array()
    selves = Array()  # the passage that is the query's own text, or -1
    empty, repeated = Fact[int](), Fact[int]()  # pairs that are left out


class MinedPiece(Piece):
    """A range of queries. A short row ends in -1."""

    kind = "mined"
    negatives, scores, positive_scores = Array(), Array(), Array()
    copies, first_copies = Array(), Array()  # of positives: how many were passed over, and one
    candidates = Array()  # of a clustered search, for the queries on which recall is measured
    templated = Array()  # whether a query's positives share a template with other passages
