from .corpus.result import Chunk as Chunk
from .corpus.result import Neighbor as Neighbor
from .corpus.result import Result as Result
from .corpus.result import open_result as open_result
from .errors import InputError as InputError
from .errors import NearfieldError as NearfieldError
