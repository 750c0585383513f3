import io
import json
import pickle
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lsfast
import numpy as np
import pytest
from lsfast._results.base import Model
from lsfast._results.schema import RECORDS, VERSION
from models import CASES, LABELS, SCORING, assert_same, fitted, labelled_fit, outputs

FIXTURES = [Path(__file__).parent / "fixtures" / f"version_{v + 1}" for v in range(VERSION)]


@pytest.fixture
def path(tmp_path):
    fitted("parafac_preprocessed").save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, **changes):
    with np.load(path) as old:
        arrays = dict(old) | changes
    np.savez_compressed(path, **{name: a for name, a in arrays.items() if a is not None})


@pytest.mark.parametrize("name", CASES)
def test_round_trip(name, tmp_path):
    fitted(name).save(tmp_path / "model")
    assert [file.name for file in tmp_path.iterdir()] == ["model"]
    assert_same(fitted(name), lsfast.load(tmp_path / "model"))
    assert_same(fitted(name), pickle.loads(pickle.dumps(fitted(name))))
    with np.load(tmp_path / "model", allow_pickle=False) as plain:
        assert dict(plain)["format_version"] == VERSION


def test_every_result_has_a_case():
    public = [*vars(lsfast).values(), *vars(lsfast.linalg).values()]
    models = {kind for kind in public if isinstance(kind, type) and issubclass(kind, Model)}
    tested = {type(fitted(name)) for name in CASES}
    assert models <= tested
    assert {kind.__name__ for kind in tested} == RECORDS.keys() - {
        "Labels",
        "Preprocessing",
        "Variables",
    }


@pytest.mark.parametrize("name", SCORING)
def test_loaded_model_scores_bit_for_bit_from_four_threads(name, tmp_path):
    fitted(name).save(tmp_path / "model.npz")
    new = CASES[name].new
    for copy in lsfast.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(fitted(name))):
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(outputs, [name] * 12, [copy] * 12, [new] * 12))
        assert {each.tobytes() for each in found} == {outputs(name, fitted(name), new).tobytes()}


@pytest.mark.parametrize("folder", FIXTURES, ids=lambda folder: folder.name)
def test_files_of_every_version_still_load(folder):
    for name, case in CASES.items():
        old = lsfast.load(folder / f"{name}.npz")
        assert old.summary()
        if case.new is not None:
            expected = np.load(folder / f"{name}.npy")
            np.testing.assert_allclose(outputs(name, old, case.new[:4]), expected, 1e-9, 1e-12)
    for kind, index in LABELS.items():
        tables = lsfast.load(folder / f"labels_{kind}.npz").to_pandas()
        assert list(tables["scores"].index) == list(tables["loadings"].index) == list(index)


@pytest.mark.parametrize("kind", LABELS)
def test_labels_round_trip(kind, tmp_path):
    fit = labelled_fit(kind)
    fit.save(tmp_path / "model.npz")
    for copy in lsfast.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(fit)):
        assert_same(fit, copy)
        for name in "scores", "loadings":
            index = copy.to_pandas()[name].index
            assert list(map(str, index)) == list(map(str, LABELS[kind]))
            assert list(index) == list(LABELS[kind])
        assert copy.to_xarray().sizes["sample"] == 4


def test_a_failed_write_keeps_the_old_file(path, monkeypatch):
    def fill_the_disk(file, **arrays):
        file.write(b"PK")
        raise OSError("no space left")

    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        fitted("pca").save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_links_and_permissions(path):
    path.chmod(0o600)
    (link := path.with_name("latest.npz")).symlink_to(path)
    fitted("pca").save(link)
    assert isinstance(lsfast.load(path), lsfast.PcaResult)
    assert path.stat().st_mode & 0o777 == 0o600


def test_bad_paths(tmp_path):
    with pytest.raises(ValueError, match="must name a file"):
        fitted("pca").save(tmp_path)
    with pytest.raises(FileNotFoundError, match="folder"):
        fitted("pca").save(tmp_path / "absent" / "model.npz")
    with pytest.raises(TypeError, match="path must be"):
        lsfast.load(3)
    with pytest.raises(FileNotFoundError):
        lsfast.load(tmp_path / "absent.npz")


def test_truncated_or_corrupted_files(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            lsfast.load(path)
    for place in range(0, len(whole), 13):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            loaded = lsfast.load(path)
        except ValueError:
            continue
        assert_same(fitted("parafac_preprocessed"), loaded)


def header(value):
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": None}, "not a result saved by lsfast"),
        ({"format_version": VERSION + 1, "header": None}, "newer format version"),
        ({"weights": None}, "lacks the array 'weights'"),
        ({"weights": np.array([print, print])}, "holds object"),
        ({"weights": np.ones(3)}, "wrong type or shape"),
        ({"factors.1": np.ones((8, 2))}, "do not fit together"),
        ({"preprocessing.offsets.0": np.ones((1, 2, 2))}, "do not fit together"),
        ({"header": header({"record": "Path", "fields": {}})}, "unknown entry"),
        ({"weights": np.ones(2)}, "changed after it was saved"),
        ({"header": header([1])}, "holds no result"),
    ],
)
def test_foreign_and_newer_files(path, changes, message):
    rewrite(path, **changes)
    with pytest.raises(ValueError, match=message):
        lsfast.load(path)


def test_sizes_are_checked_before_allocating(path):
    rewrite(path, history=np.zeros(10**6), checksum=None)
    assert lsfast.load(path).n_iter == 10**6
    tracemalloc.start()
    with pytest.raises(ValueError, match="max_bytes=1,000,000"):
        lsfast.load(path, max_bytes=10**6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6

    crowded = path.with_name("crowded.npz")
    with zipfile.ZipFile(crowded, "w") as archive:
        for i in range(2000):
            archive.writestr(f"{i:01000}", b"")
    with pytest.raises(ValueError, match="max_bytes"):
        lsfast.load(crowded, max_bytes=10**7)

    rewrite(path, history=None)
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("history.npy", claim.getvalue())
    with pytest.raises(ValueError, match="not as long as its shape"):
        lsfast.load(path)
