from .settings import IndexSettings as IndexSettings
from .settings import KnnSettings as KnnSettings
from .settings import NeighborsSettings as NeighborsSettings
from .summary import Summary as Summary
from .use.training_data import RetrievalDataset as RetrievalDataset
