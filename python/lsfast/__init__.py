"""Fast least squares multivariate analysis."""

from lsfast import linalg
from lsfast._config import Config, show_config
from lsfast._results.variables import Variables
from lsfast._warnings import ConvergenceWarning, DegeneracyWarning, FitWarning
from lsfast.multivariate.pca import PcaResult, pca
from lsfast.multivariate.regression import RegressionResult, regression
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
    "PcaResult",
    "Preprocessing",
    "RegressionResult",
    "TuckerResult",
    "Variables",
    "linalg",
    "parafac",
    "pca",
    "regression",
    "show_config",
    "tucker",
]
