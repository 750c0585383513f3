"""lsfast.plot, timed up to the rendered picture. There are no peers."""

from functools import partial

import lsfast
import matplotlib
import numpy as np
from factors import judgements
from matplotlib import pyplot
from problems import planted
from tables import answers, measurements

from survey_cases.case import Contest, case
from survey_cases.multiway import MEDIUM, RANK, SUBJECTS
from survey_cases.tables import ANSWERS, TALL, rank_for, two_sets

matplotlib.use("agg")


def pca(rng, n, p):
    X = measurements(rng, n, p)
    return lsfast.pca(X, rank_for(p)), X


def parafac(rng, *shape):
    return [lsfast.parafac(planted(rng, shape, RANK), RANK)]


def selection(rng, *shape):
    return [lsfast.select_rank(planted(rng, shape, RANK), range(1, RANK + 2))]


def draw(name, arguments, rng, way, *shape):
    plot = partial(getattr(lsfast.plot, name), *arguments(rng, *shape))

    def render():
        figure = np.ravel(plot())[0].figure
        figure.canvas.draw()
        pyplot.close(figure)

    return Contest(render)


for name, shapes, arguments in [
    ("biplot", TALL, pca),
    ("triplot", TALL, lambda rng, *shape: [lsfast.redundancy(*two_sets(rng, "C", *shape), 2)]),
    ("outliers", TALL, pca),
    ("loadings", TALL, lambda *given: pca(*given)[:1]),
    ("scree", TALL, lambda *given: pca(*given)[:1]),
    ("correlations", TALL, lambda *given: [lsfast.correlations(measurements(*given))]),
    ("factors", MEDIUM, parafac),
    ("history", MEDIUM, parafac),
    ("rank_selection", MEDIUM, selection),
    ("category_map", ANSWERS, lambda *given: [lsfast.homogeneity(answers(*given), 2)]),
    (
        "indscal_spaces",
        SUBJECTS,
        lambda rng, *shape: [lsfast.indscal(judgements(*shape, RANK, 0.2, rng), RANK)],
    ),
]:
    case(f"plot.{name}", shapes)(partial(draw, name, arguments))
