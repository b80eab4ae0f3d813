"""A corpus's new files, before they are published."""

from ..folder.contents import Fact
from ..folder.pieces import Piece


class OutputPiece(Piece):
    """Shards that have been read back, and are not yet in the folder `corpus`."""

    kind = "output"
    names_its_files = True
    documents = Fact[int]()
    names = Fact[list[str]]()  # of its files in their order, as they are to be published
