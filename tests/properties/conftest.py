"""Two Hypothesis profiles. The default is quick and repeatable. To hunt for faults, run

pytest tests/properties --hypothesis-profile hunt --hypothesis-seed 1
"""

import warnings

import lsfast
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "hunt", settings.get_profile("quick"), max_examples=2000, derandomize=False, print_blob=True
)
if settings.get_current_profile_name() != "hunt":
    settings.load_profile("quick")

# Hypothesis also draws the constants that it finds in local source files, so that any edit, or
# installing the package, would change the examples. It has no setting for this.
providers._get_local_constants = providers.Constants


@pytest.fixture(autouse=True)
def _fits_may_warn():
    """Odd data earn a FitWarning. Any other warning, such as NumPy's, still fails the test."""
    with warnings.catch_warnings(action="ignore", category=lsfast.FitWarning):
        yield
