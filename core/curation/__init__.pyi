from .decontaminate.settings import DecontaminateSettings as DecontaminateSettings
from .decontaminate.summary import DecontaminateSummary as DecontaminateSummary
from .dedup.settings import DedupSettings as DedupSettings
from .dedup.summary import DedupSummary as DedupSummary
from .negatives.settings import NegativesSettings as NegativesSettings
from .negatives.summary import NegativesSummary as NegativesSummary
from .order.settings import OrderSettings as OrderSettings
from .order.summary import OrderSummary as OrderSummary
