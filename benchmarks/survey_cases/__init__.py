"""The survey's cases. Importing a module registers its cases in `CASES`."""

from survey_cases import factors, linalg, monitoring, multiway, plots, results, slices, tables
from survey_cases.case import CASES

__all__ = [
    "CASES",
    "factors",
    "linalg",
    "monitoring",
    "multiway",
    "plots",
    "results",
    "slices",
    "tables",
]
