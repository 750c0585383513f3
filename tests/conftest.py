import json
import signal
from pathlib import Path

import pytest

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"

# A job in the background ignores Ctrl-C, and the fits that wait for one would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def reference():
    """Gives the folder and the expected values of a reference case, or skips without them."""

    def load(method, case):
        folder = REFERENCE / method / case
        if not folder.is_dir():
            pytest.skip("the reference data are not beside the checkout")
        return folder, json.loads((folder / "expected.json").read_text())

    return load


@pytest.fixture
def measured():
    """Gives the folder of the measured arrays, or skips without them."""
    if not (REFERENCE / "measured").is_dir():
        pytest.skip("the reference data are not beside the checkout")
    return REFERENCE / "measured"
