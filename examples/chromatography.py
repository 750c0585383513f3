"""Measure three compounds whose peaks overlap and drift, from a calibration on known mixtures.

    python examples/chromatography.py [folder for the pictures]

The data are simulated: a long table with a row for each scan, and a column for each wavelength.
"""

import sys
from pathlib import Path

import lsfast
import numpy as np
import pandas as pd
from lsfast.sklearn import Parafac2
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")

rng = np.random.default_rng(0)
wavelengths = np.arange(220, 400, 4)
spectra = np.exp(-(((wavelengths[:, None] - [260, 290, 330]) / 30) ** 2))
concentrations = rng.uniform(0.2, 1, (24, 3))


def measure(name, mixture):
    """One run, with its own drift and its own length."""
    seconds = np.arange(rng.integers(60, 75))
    peaks = np.exp(-(((seconds[:, None] - rng.uniform(-6, 6) - [24, 31, 40]) / 5) ** 2))
    absorbance = rng.normal((peaks * mixture) @ spectra.T, 0.01)
    return pd.DataFrame(absorbance, seconds, wavelengths).assign(run=name)


scans = pd.concat(measure(f"run {k:02}", mixture) for k, mixture in enumerate(concentrations))
fit = lsfast.parafac2(scans.groupby("run"), 3, constraints="nonnegative")
print(fit)

# Each run is predicted by a model and a calibration that have not seen it.
runs = [run.drop(columns="run") for _, run in scans.groupby("run")]
calibration = make_pipeline(Parafac2(3, constraints="nonnegative"), LinearRegression())
predicted = cross_val_predict(calibration, runs, concentrations, cv=4)
errors = np.sqrt(np.mean((predicted - concentrations) ** 2, axis=0))
print(f"root mean square error of each concentration: {errors.round(4)}")

panels = lsfast.plot.factors(fit)
for panel, title in zip(panels, ("run", "time (s)", "wavelength (nm)"), strict=True):
    panel.set_xlabel(title)
panels[0].figure.savefig(folder / "chromatography_factors.png")
lsfast.plot.outliers(fit, scans.groupby("run")).figure.savefig(folder / "chromatography_runs.png")
