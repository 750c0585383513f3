"""What all results share, on a PCA of samples by variables, and on a parallel analysis."""

import os
import tempfile
from functools import partial
from pathlib import Path

import lsfast
import numpy as np
import pandas as pd
import xarray as xr
from tables import measurements

from survey_cases.case import Contest, case, same
from survey_cases.tables import TALL, rank_for
from survey_cases.ways import held

FOLDER = tempfile.TemporaryDirectory()
LABELLED = ("C", "pandas")


def pca_of(rng, way, n, p):
    """A fit, and plain copies of the arrays that it shows."""
    fit = lsfast.pca(held(measurements(rng, n, p), way), rank_for(p))
    return fit, {name: part.to_numpy() for name, part in fit.to_pandas().items()}


def same_scores(ours, theirs):
    return same(ours["scores"], theirs["scores"])


def as_frames(arrays, names):
    return {
        name: (pd.Series if array.ndim == 1 else pd.DataFrame)(
            array, index=names if name in ("loadings", "weights", "communalities") else None
        )
        for name, array in arrays.items()
    }


@case("Model.to_pandas", TALL, LABELLED)
def to_pandas(rng, way, n, p):
    fit, arrays = pca_of(rng, way, n, p)
    peers = {"pandas": partial(as_frames, arrays, fit.variables.names)}
    return Contest(fit.to_pandas, peers, same_scores)


@case("Model.to_xarray", TALL, LABELLED)
def to_xarray(rng, way, n, p):
    fit, arrays = pca_of(rng, way, n, p)
    model = fit.to_xarray()
    dims = {name: model[name].dims for name in arrays}
    coords = {dim: model[dim].values.tolist() for dim in model.coords}

    def peer():
        return xr.Dataset({name: (dims[name], a.copy()) for name, a in arrays.items()}, coords)

    return Contest(fit.to_xarray, {"xarray": peer}, same_scores)


@case("Model.summary", TALL, LABELLED)
def summary(rng, way, n, p):
    fit, arrays = pca_of(rng, way, n, p)

    def peer():
        return [part.head(12).to_string() for part in as_frames(arrays, None).values()]

    return Contest(fit.summary, {"pandas": peer}, None)


def saved(rng, way, n, p):
    """A fit, its file and that file's arrays."""
    fit, path = pca_of(rng, way, n, p)[0], Path(FOLDER.name, "model.npz")
    fit.save(path)
    return fit, path, read_arrays(path)


def read_arrays(path):
    with np.load(path) as archive:
        return dict(archive)


@case("Model.save", TALL, LABELLED)
def save(rng, way, n, p):
    fit, path, arrays = saved(rng, way, n, p)

    def baseline():
        """Like `save`, it returns once the file is on the disk."""
        with open(path.with_stem("arrays"), "wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())

    return Contest(
        partial(fit.save, path),
        {"NumPy": baseline},
        lambda *_: same(lsfast.load(path).scores, fit.scores),
    )


@case("load", TALL, LABELLED)
def load(rng, way, n, p):
    path = saved(rng, way, n, p)[1]
    return Contest(
        partial(lsfast.load, path),
        {"NumPy": partial(read_arrays, path)},
        lambda ours, theirs: same(ours.weights, theirs["weights"]),
    )


def choice_of(rng, n, p):
    choice = lsfast.parallel_analysis(measurements(rng, n, p), n_draws=5)
    columns = {"eigenvalues": choice.eigenvalues, "thresholds": choice.thresholds}
    return choice, partial(pd.DataFrame, columns, pd.Index(choice.ranks, name="rank"))


@case("RankChoice.to_pandas", TALL)
def choice_to_pandas(rng, way, n, p):
    choice, frame = choice_of(rng, n, p)
    return Contest(choice.to_pandas, {"pandas": frame})


@case("RankChoice.summary", TALL)
def choice_summary(rng, way, n, p):
    choice, frame = choice_of(rng, n, p)
    return Contest(choice.summary, {"pandas": lambda: frame().to_string()}, None)


@case("show_config", {"small": ()})
def show_config(rng, way):
    return Contest(lsfast.show_config)
