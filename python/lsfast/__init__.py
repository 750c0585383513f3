"""Fast least squares multivariate analysis."""

from importlib import import_module
from types import ModuleType

from lsfast import linalg
from lsfast._config import Config, show_config
from lsfast._results.archive import load
from lsfast._results.labels import Labels
from lsfast._results.variables import Variables
from lsfast._warnings import ConvergenceWarning, DegeneracyWarning, FitWarning
from lsfast.multivariate.cca import CcaResult, cca
from lsfast.multivariate.factor_result import FactorResult
from lsfast.multivariate.homogeneity import HomogeneityResult, homogeneity
from lsfast.multivariate.minres import minres, uls
from lsfast.multivariate.mrfa import mrfa
from lsfast.multivariate.pca import PcaResult, pca
from lsfast.multivariate.redundancy import RedundancyResult, redundancy
from lsfast.multivariate.regression import RegressionResult, regression
from lsfast.multivariate.rotation import Rotation, rotate
from lsfast.multivariate.sca import sca
from lsfast.multivariate.sca_result import CrossValidation, ScaResult
from lsfast.multivariate.singular_weight_pca import SingularWeightPcaResult, singular_weight_pca
from lsfast.multiway.indscal import IndscalResult, indscal
from lsfast.multiway.parafac import parafac
from lsfast.multiway.parafac_result import ParafacResult
from lsfast.multiway.preprocessing import Preprocessing
from lsfast.multiway.tucker import TuckerResult, tucker

__version__ = "0.1.0"

__all__ = [
    "CcaResult",
    "Config",
    "ConvergenceWarning",
    "CrossValidation",
    "DegeneracyWarning",
    "FactorResult",
    "FitWarning",
    "HomogeneityResult",
    "IndscalResult",
    "Labels",
    "ParafacResult",
    "PcaResult",
    "Preprocessing",
    "RedundancyResult",
    "RegressionResult",
    "Rotation",
    "ScaResult",
    "SingularWeightPcaResult",
    "TuckerResult",
    "Variables",
    "cca",
    "homogeneity",
    "indscal",
    "linalg",
    "load",
    "minres",
    "mrfa",
    "parafac",
    "pca",
    "redundancy",
    "regression",
    "rotate",
    "sca",
    "show_config",
    "singular_weight_pca",
    "tucker",
    "uls",
]


def __getattr__(name: str) -> ModuleType:
    # These import heavy packages, so they load on first use.
    if name in ("sklearn",):
        return import_module(f"lsfast.{name}")
    raise AttributeError(f"module 'lsfast' has no attribute {name!r}")
