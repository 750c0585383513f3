"""Resolve the fluorescence of reacting mixtures into components, and score new mixtures.

    python examples/fluorescence.py [folder for the pictures]

The data come with TensorLy: Nikolajsen, Booksh, Hansen and Bro (2003), "Quantifying catecholamines
using multi-way kinetic modelling", Analytica Chimica Acta 475, 137-150.
"""

import sys
from pathlib import Path

import lsfast
import numpy as np
import xarray as xr
from tensorly.datasets import load_kinetic

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")

data = load_kinetic()
dims = ("sample", "emission (nm)", "excitation (nm)", "time (min)")
cells = np.where(data.missing_values_position, np.nan, data.tensor)
X = xr.DataArray(cells, dict(zip(dims, data.ticks, strict=True)), dims)
X = X.drop_isel(sample=data.outlier_measurements_idx)
known, new = X.drop_isel(sample=range(0, len(X), 10)), X[::10]
print(f"{known.shape} cells, of which {int(known.isnull().sum())} are missing")

selection = lsfast.select_rank(known, range(1, 7), constraints="nonnegative")
print(selection)
fit = selection.fit

halves = lsfast.split_half(known, selection.best, n_splits=5, constraints="nonnegative")
print(f"split-half similarity: {halves.similarity:.3f}, at worst {halves.similarities.min():.3f}")

scores, residuals = fit.transform(new), fit.residual_ss(new)
for sample, row, residual in zip(new["sample"].values, scores, residuals, strict=True):
    print(f"new sample {sample:2}: scores {row.round()}, residual sum of squares {residual:.3g}")

lsfast.plot.rank_selection(selection)[0].figure.savefig(folder / "fluorescence_ranks.png")
lsfast.plot.factors(fit)[0].figure.savefig(folder / "fluorescence_factors.png")
lsfast.plot.outliers(fit, known).figure.savefig(folder / "fluorescence_outliers.png")
