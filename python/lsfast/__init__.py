"""Fast least squares multivariate analysis."""

from lsfast import linalg
from lsfast._config import Config, show_config
from lsfast._results.variables import Variables
from lsfast._warnings import ConvergenceWarning, DegeneracyWarning, FitWarning
from lsfast.multivariate.cca import CcaResult, cca
from lsfast.multivariate.homogeneity import HomogeneityResult, homogeneity
from lsfast.multivariate.pca import PcaResult, pca
from lsfast.multivariate.redundancy import RedundancyResult, redundancy
from lsfast.multivariate.regression import RegressionResult, regression
from lsfast.multivariate.singular_weight_pca import SingularWeightPcaResult, singular_weight_pca
from lsfast.multiway.parafac import parafac
from lsfast.multiway.parafac_result import ParafacResult
from lsfast.multiway.preprocessing import Preprocessing
from lsfast.multiway.tucker import TuckerResult, tucker

__version__ = "0.1.0"

__all__ = [
    "CcaResult",
    "Config",
    "ConvergenceWarning",
    "DegeneracyWarning",
    "FitWarning",
    "HomogeneityResult",
    "ParafacResult",
    "PcaResult",
    "Preprocessing",
    "RedundancyResult",
    "RegressionResult",
    "SingularWeightPcaResult",
    "TuckerResult",
    "Variables",
    "cca",
    "homogeneity",
    "linalg",
    "parafac",
    "pca",
    "redundancy",
    "regression",
    "show_config",
    "singular_weight_pca",
    "tucker",
]
