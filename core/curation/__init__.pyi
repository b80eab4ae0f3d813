from .negatives.settings import NegativesSettings as NegativesSettings
from .negatives.summary import NegativesSummary as NegativesSummary
from .settings import DecontaminateSettings as DecontaminateSettings
from .settings import DedupSettings as DedupSettings
from .settings import OrderSettings as OrderSettings
from .summary import DecontaminateSummary as DecontaminateSummary
from .summary import DedupSummary as DedupSummary
from .summary import OrderSummary as OrderSummary
