import runpy
import sys
from pathlib import Path

import lsfast
import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name):
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path)])
        return runpy.run_path(str(EXAMPLES / f"{name}.py"))

    plt.switch_backend("agg")
    yield run
    plt.close("all")


def test_chromatography(run, tmp_path):
    found = run("chromatography")
    assert not found["fit"].degenerate
    assert found["errors"].max() < 0.01
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_events(run, tmp_path):
    assert run("events")["favourite"] == "beach 1"
    assert (tmp_path / "events.png").exists()


def test_fluorescence(run, tmp_path):
    found = run("fluorescence")
    assert found["fit"].explained > 0.99
    assert found["halves"].similarity > 0.9
    assert (found["check"].scores >= 0).all()
    assert not found["check"].flagged[0]
    assert found["check"].causes(-1)["emission (nm)"][0] == 517
    assert len(list(tmp_path.glob("*.png"))) == 4


def test_groups(run, tmp_path):
    found = run("groups")
    assert found["fit"].rank == 3
    assert (found["within"].group_explained <= found["within"].group_bounds).all()
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_production(run):
    assert run("production")["same"]


def test_quickstart(run):
    found = run("quickstart")
    truth = [found["amounts"][:50], found["emission"], found["excitation"]]
    assert lsfast.match(found["fit"], truth).similarity > 0.999
