"""The draws of the factor along the samples."""

import numpy as np

from lsfast._types import Floats
from lsfast.linalg.support import EPSILON


class ScoreNoise:
    """A sample that is drawn brings its own noise along, so its scores would vary too little.

    Each draw therefore adds normal errors with the covariances of least squares scores: the
    sample's residual variance times the inverse of its ``grams``.
    """

    def __init__(
        self,
        fitted: Floats,
        grams: Floats,
        variances: Floats,
        centred: bool,
        rng: np.random.Generator,
    ) -> None:
        values, vectors = np.linalg.eigh(grams)
        values = np.maximum(values, EPSILON * (values.max() or 1))
        self._roots = vectors / np.sqrt(values)[:, None]
        self._spreads = np.sqrt(variances)[:, None]
        self._fitted, self._centred, self._rng = np.nan_to_num(fitted), centred, rng

    def factor(self, scores: Floats) -> Floats:
        """From scores with NaN for absent samples. The others keep their length in the fit."""
        errors = np.einsum("...rs,...s->...r", self._roots, self._rng.standard_normal(scores.shape))
        noisy = scores + errors * self._spreads
        known = ~np.isnan(noisy[:, 0])
        if not known.any():
            return noisy
        fitted = self._fitted[known]
        if self._centred:
            noisy -= noisy[known].mean(axis=0)
        wanted = fitted.mean(axis=0) * self._centred
        lengths = np.linalg.norm(noisy[known], axis=0)
        gains = np.linalg.norm(fitted - wanted, axis=0) / np.where(lengths > 0, lengths, 1)
        return np.asarray(noisy * gains + wanted)
