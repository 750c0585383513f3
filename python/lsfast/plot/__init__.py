"""Pictures of results, on matplotlib.

Each function draws on the ``ax`` that it is given, or on a new figure, and returns it. One that has
several panels takes and returns an array of axes. None of them shows or saves a figure.
"""

from lsfast.plot._control import control_chart
from lsfast.plot._diagnostics import correlations, history, outliers, rank_selection, scree
from lsfast.plot._maps import biplot, category_map, indscal_spaces
from lsfast.plot._profiles import factors, loadings
from lsfast.plot._triplot import triplot

__all__ = [
    "biplot",
    "category_map",
    "control_chart",
    "correlations",
    "factors",
    "history",
    "indscal_spaces",
    "loadings",
    "outliers",
    "rank_selection",
    "scree",
    "triplot",
]
