"""Fast least squares multivariate analysis."""

from lsfast._config import Config, show_config
from lsfast._warnings import ConvergenceWarning, DegeneracyWarning, FitWarning
from lsfast.multiway.parafac import parafac
from lsfast.multiway.parafac_result import ParafacResult
from lsfast.multiway.preprocessing import Preprocessing
from lsfast.multiway.tucker import TuckerResult, tucker

__version__ = "0.1.0"

__all__ = [
    "Config",
    "ConvergenceWarning",
    "DegeneracyWarning",
    "FitWarning",
    "ParafacResult",
    "Preprocessing",
    "TuckerResult",
    "parafac",
    "show_config",
    "tucker",
]
