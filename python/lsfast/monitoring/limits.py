"""From the reference's values of a statistic to its limit for new samples.

A statistic over its mean is taken to be a gamma variable, and is turned into a normal deviate.
The reference then corrects the deviate of the limit, as far as it shows that to be wrong.
"""

import math

import numpy as np

from lsfast._types import Floats

# The upper tail is fitted to so many samples, or to those beyond so many times the alarm rate.
_TAIL_SAMPLES = 25
_TAIL_RATES = 4
# The standard error of the fitted limit is about this over the root of the tail's samples.
_TAIL_ERROR = 1.6


def deviates(ratios: Floats, variances: Floats | float) -> Floats:
    """Wilson and Hilferty's normal deviates of gamma variables that have mean 1."""
    return np.asarray((np.cbrt(ratios) - 1 + variances / 9) / np.sqrt(variances / 9))


def ratio_at(deviate: float, variance: float) -> float:
    """The inverse of :func:`deviates`."""
    return float((1 - variance / 9 + deviate * math.sqrt(variance / 9)) ** 3)


def limit_deviate(values: Floats, rate: float) -> float:
    """What a share ``rate`` of new deviates will exceed, given those of the reference."""
    from scipy.special import ndtri, stdtrit

    n = len(values)
    count = math.ceil(max(min(_TAIL_SAMPLES, n / 2), min(_TAIL_RATES * rate, 1) * n))
    # A line through the upper end of the normal probability plot, at Blom's positions.
    normal = ndtri((np.arange(n - count, n) + 0.625) / (n + 0.25))
    slope, intercept = np.polyfit(normal, np.sort(values)[n - count :], 1)
    # Student's t allows for the error of that line.
    fitted = intercept + slope * stdtrit(n - 1, 1 - rate)
    # The theory has only a mean and part of a variance to estimate.
    theory = stdtrit(2 * n, 1 - rate) * math.sqrt(1 + 1 / n)
    return float(theory + shrunk(fitted - theory, _TAIL_ERROR / math.sqrt(count)))


def shrunk(estimate: float, standard_error: float) -> float:
    """Nearly 0 if it could be chance, and nearly itself if it could not."""
    return estimate**3 / (estimate**2 + standard_error**2)


def excess_variance(ratios: Floats, variances: Floats) -> float:
    """By how much the ratios vary more than their predicted ``variances``."""
    excess = float(np.mean((ratios - 1) ** 2 - variances))
    chance = float(np.mean(variances)) * math.sqrt(2 / len(ratios))
    return max(shrunk(excess, 2 * chance), 0.0)


def left_out_distances(distances: Floats) -> Floats:
    """Each squared Mahalanobis distance, from the mean and covariance of the other samples."""
    n = len(distances)
    # Samples with their own error covariances can pass the bound that holds for complete ones.
    room = np.maximum((n - 1) ** 3 - n * (n - 1) * distances, (n - 1) ** 2)
    return np.asarray((n - 2) * n**2 * distances / room)
