"""The samples, responses and predictors of a redundancy analysis in one plane."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsfast._types import Floats
from lsfast.multivariate.redundancy import RedundancyResult
from lsfast.plot._canvas import (
    MOST_LABELS,
    Axes,
    check_result,
    names_of,
    panel,
    series_style,
)
from lsfast.plot._maps import _members, _pair, _plane, _shares, _side_legend
from lsfast.plot._point_names import name_points
from lsfast.plot._samples import fitted_labels

_RESPONSE_COLOR = "firebrick"
_PREDICTOR_COLOR = "navy"


def triplot(
    fit: RedundancyResult,
    *,
    components: Sequence[int] = (0, 1),
    groups: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw samples as points, responses as red lines, and predictors as blue arrows.

    The points are the ``scores``, the lines run along ``loadings`` and the arrows along
    ``x_loadings``. Lines share one stretch and arrows another, and of many only the longest are
    drawn. ``groups`` has a label for each sample, to colour it by.
    """
    check_result(fit, "fit", RedundancyResult, "redundancy")
    pair = _pair(components, fit.rank)
    if fit.x_loadings is None:
        raise ValueError("fit was saved without the predictors' loadings; fit it again")
    scores = fit.scores[:, pair]
    samples = fitted_labels(fit.row_labels, fit.x_variables, len(scores))
    members = {} if groups is None else _members(groups, samples, len(scores))
    ax = _plane(panel(ax, (6.4, 5.6)), pair, "component", _shares(fit.eigenvalues, fit.explained))
    dots: dict[str, Any] = {"s": 14, "alpha": 0.6, "linewidths": 0, "rasterized": len(scores) > 5e3}
    if members:
        clouds = [
            ax.scatter(scores[rows, 0], scores[rows, 1], **dots, **series_style(index))
            for index, rows in enumerate(members.values())
        ]
        _side_legend(ax, clouds, list(members))
    else:
        ax.scatter(*scores.T, **dots, color="0.5")

    reach = float(np.nanquantile(np.hypot(*scores.T), 0.99))
    tips, names, colors = [], [], []
    for loadings, variables, style, color in (
        (fit.x_loadings, fit.x_variables, "->", _PREDICTOR_COLOR),
        (fit.loadings, fit.y_variables, "-", _RESPONSE_COLOR),
    ):
        shown, own = _longest(loadings[:, pair], reach)
        for tip in own:
            arrow = {"arrowstyle": style, "color": color, "shrinkA": 0, "shrinkB": 0}
            ax.annotate("", tip, (0, 0), arrowprops=arrow)
        tips.append(own)
        names += names_of(variables.names, shown)
        colors += [color] * len(own)
    ax.update_datalim(1.3 * np.vstack(tips))
    name_points(ax, np.vstack(tips), names, colors)
    return ax


def _longest(arrows: Floats, reach: float) -> tuple[list[int], Floats]:
    """Which arrows to draw, and their tips, of which the furthest is at ``reach``."""
    lengths = np.hypot(*arrows.T)
    shown = np.sort(np.argsort(-lengths)[: MOST_LABELS // 3])
    return shown.tolist(), arrows[shown] / (lengths.max() or 1) * reach
