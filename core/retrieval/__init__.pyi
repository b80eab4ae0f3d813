from .settings import IndexSettings as IndexSettings
from .settings import KnnSettings as KnnSettings
from .settings import NeighborsSettings as NeighborsSettings
from .summary import Summary as Summary
from .use.library import Nearest as Nearest
from .use.library import embed as embed
from .use.library import nearest as nearest
from .use.training_data import RetrievalDataset as RetrievalDataset
