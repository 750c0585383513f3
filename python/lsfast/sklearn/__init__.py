"""scikit-learn estimators over lsfast's functions.

Their parameters are those of the functions, and ``result_`` is the fitted result. A pickle
leaves out what that holds about single training samples.
"""

from lsfast.sklearn._multiway import NMF, Indscal, Parafac, Parafac2, Tucker
from lsfast.sklearn._tables import (
    CCA,
    PCA,
    Homogeneity,
    Minres,
    Mrfa,
    Redundancy,
    Regression,
    SingularWeightPCA,
    Uls,
)

__all__ = [
    "CCA",
    "NMF",
    "PCA",
    "Homogeneity",
    "Indscal",
    "Minres",
    "Mrfa",
    "Parafac",
    "Parafac2",
    "Redundancy",
    "Regression",
    "SingularWeightPCA",
    "Tucker",
    "Uls",
]
