"""Two Hypothesis profiles. The default is quick, and draws the same examples until Hypothesis or
the source changes. To hunt for faults, run

pytest tests/properties --hypothesis-profile hunt --hypothesis-seed 1
"""

import warnings

import lsfast
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    print_blob=True,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "hunt", settings.get_profile("quick"), max_examples=2000, derandomize=False
)
if settings.get_current_profile_name() != "hunt":
    settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _fits_may_warn():
    """Odd data earn a FitWarning. Any other warning, such as NumPy's, still fails the test."""
    with warnings.catch_warnings(action="ignore", category=lsfast.FitWarning):
        yield
