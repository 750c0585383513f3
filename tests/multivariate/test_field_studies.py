"""Categorical predictors, covariates, tests, rotations and named groups."""

import json
from pathlib import Path

import lsfast
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_iris, load_wine

MITE = Path(__file__).resolve().parents[3] / "shared" / "reference" / "partial_rda"


def survey(n=60, q=4):
    r = np.random.default_rng(0)
    X, Z = r.normal(size=(n, 3)) * [1, 10, 0.1] + 3, r.normal(size=(n, 2))
    X += Z @ r.normal(size=(2, 3))
    return X, np.c_[X / X.std(axis=0), Z] @ r.normal(size=(5, q)) + r.normal(size=(n, q)), Z


def residuals(Y, Z):
    design = np.c_[np.ones(len(Z)), Z]
    return Y - design @ np.linalg.lstsq(design, Y, rcond=None)[0]


def sites():
    X, Y, _ = survey()
    soil = pd.Categorical(["sand", "clay", "peat"] * 20, ["rock", "sand", "peat", "clay"])
    frame = pd.DataFrame({"soil": soil, "depth": X[:, 0], "cover": ["open", "dense"] * 30})
    coded = np.c_[soil == "peat", soil == "clay", X[:, 0], frame.cover == "open"]
    return frame, coded, Y


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_categories_count_as_their_indicators(library):
    frame, coded, Y = sites()
    given = frame
    if library == "polars":
        pl = pytest.importorskip("polars")
        soil = pl.Enum(frame.soil.cat.categories.tolist())
        given = pl.DataFrame(frame.to_dict("list"), schema_overrides={"soil": soil})
    fit, expected = lsfast.regression(given, Y), lsfast.regression(coded, Y)
    assert fit.x_names == ("soil[peat]", "soil[clay]", "depth", "cover[open]")
    assert_allclose(fit.coef, expected.coef)
    reordered = frame.iloc[1:2, ::-1].astype({"soil": str})
    assert_allclose(fit.predict(reordered), expected.predict(coded[1:2]))
    assert_allclose(lsfast.regression(given, Y, intercept=False).loss, fit.loss)
    for method in (lsfast.redundancy, lsfast.cca):
        assert_allclose(method(given, Y, 2).transform(given), method(coded, Y, 2).transform(coded))
    partial = lsfast.redundancy(coded[:, 2:], Y, 2, covariates=given["soil"])
    assert_allclose(partial.transform(coded[:, 2:], covariates=given["soil"]), partial.scores)
    assert_allclose(partial.loss, lsfast.redundancy(coded, Y, 4).loss)
    with pytest.raises(ValueError, match="column 'soil' of new has the level 'rock'"):
        fit.predict(frame.assign(soil="rock"))


def test_a_dropped_level_is_no_reference():
    frame, _, Y = sites()
    Y[frame.soil == "sand"] = np.nan
    frame.loc[1, "cover"] = None
    kept = (frame.soil != "sand") & frame.cover.notna()
    fit = lsfast.regression(frame, Y, missing="drop")
    assert fit.x_names == ("soil[clay]", "depth", "cover[open]")
    assert_allclose(fit.coef, lsfast.regression(frame[kept], Y[kept]).coef)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("q", [2, 70])
def test_standard_errors(q, intercept):
    X, Y, _ = survey(q=q)
    fit = lsfast.regression(X, Y, intercept=intercept)
    design = np.c_[X, np.ones((60, int(intercept)))]
    coef, losses, *_ = np.linalg.lstsq(design, Y, rcond=None)
    freedom = 57 - intercept
    errors = np.sqrt(np.outer(np.linalg.inv(design.T @ design).diagonal(), losses / freedom))
    assert_allclose(fit.standard_errors, errors[:3])
    assert_allclose(fit.intercept_standard_error, errors[3] if intercept else 0)
    assert_allclose(fit.p_values, 2 * stats.t.sf(np.abs(coef / errors)[:3], freedom))
    assert_allclose(1 - fit.adjusted_explained, (1 - fit.explained) * (60 - intercept) / freedom)


@pytest.mark.parametrize("q", [2, 70])
def test_standard_errors_of_dependent_predictors(q):
    X, Y, _ = survey(q=q)
    X = np.c_[X, X[:, 0] - 2 * X[:, 1]]
    fit, centred = lsfast.regression(X, Y), X - X.mean(axis=0)
    variances = np.sum(residuals(Y, X[:, :3]) ** 2, axis=0) / 56
    inverse = np.linalg.pinv(centred.T @ centred, 1e-12)
    assert_allclose(fit.standard_errors**2, np.outer(inverse.diagonal(), variances))
    expected = lsfast.regression(X[:, :3], Y).intercept_standard_error
    assert_allclose(fit.intercept_standard_error, expected)


@pytest.mark.parametrize("q", [4, 70])
def test_covariates_are_partialled_out(q):
    X, Y, Z = survey(q=q)
    fit = lsfast.redundancy(X, Y, 2, covariates=Z, standardize=False)
    expected = lsfast.redundancy(residuals(X, Z), residuals(Y, Z), 2, standardize=False)
    for field in ("loadings", "weights", "scores", "loss"):
        assert_allclose(getattr(fit, field), getattr(expected, field), atol=1e-9)
    assert_allclose(fit.explained, fit.eigenvalues.sum() / Y.var(axis=0).sum())
    assert_allclose(fit.x_loadings, np.corrcoef(X.T, fit.scores.T)[:3, 3:])
    for model in (fit, fit.rotate("oblimin")):
        assert_allclose(np.sum((Y - model.predict(X, covariates=Z)) ** 2), fit.loss)
        assert_allclose(model.reconstruct(), fit.predict(X, covariates=Z))
        assert_allclose(np.corrcoef(model.scores.T), model.phi, atol=1e-10)
    with pytest.raises(ValueError, match="the fit has covariates"):
        fit.transform(X)


def test_partial_canonical_correlations():
    X, Y, Z = survey()
    fit = lsfast.cca(X, Y, 3, covariates=Z)
    assert_allclose(fit.correlations, lsfast.cca(residuals(X, Z), residuals(Y, Z), 3).correlations)
    for model in (fit, fit.rotate()):
        u, v = model.transform(X, covariates=Z), model.transform_y(Y, covariates=Z)
        assert_allclose(u.T @ v / 60, model.cross_correlations, atol=1e-10)
        assert_allclose(np.c_[u, v].T @ Z, 0, atol=1e-9)


def test_a_predictor_among_the_covariates_has_no_effect():
    X, Y, Z = survey()
    with pytest.warns(lsfast.FitWarning, match=r"explain all of the columns \[3\]"):
        fit = lsfast.redundancy(np.c_[X, Z @ [0.3, 0.7]], Y, 2, covariates=Z)
    assert fit.x_rank == 3
    assert_allclose(fit.scores, lsfast.redundancy(X, Y, 2, covariates=Z).scores, atol=1e-9)
    with pytest.raises(ValueError, match="covariates explain all of X"):
        lsfast.redundancy(Z, Y, 1, covariates=Z)


def test_canonical_variates_in_each_set_and_rotated():
    X, Y, _ = survey()
    fit = lsfast.cca(X, Y, 2)
    turned = fit.rotate("varimax")
    stacked = np.vstack([fit.x_loadings, fit.y_loadings])
    assert_allclose(
        np.vstack([turned.x_loadings, turned.y_loadings]), lsfast.rotate(stacked).loadings
    )
    assert_allclose(turned.correlations.sum(), fit.correlations.sum())
    assert_allclose(turned.rotate(target=stacked).x_weights, fit.x_weights)
    for model in (fit, turned):
        u, v = model.transform(X), model.transform_y(Y)
        assert_allclose(np.sum((u - v) ** 2), fit.loss)
        assert_allclose(np.sum(u * v, axis=0) / 60, model.correlations)
        for table, variates, shares in (
            (X, u, model.x_explained),
            (Y, v, model.y_explained),
            (X, v, model.x_redundancy),
            (Y, u, model.y_redundancy),
        ):
            assert_allclose(np.mean(np.corrcoef(table.T, variates.T)[:-2, -2:] ** 2, 0), shares)
    with pytest.raises(ValueError, match="must stay uncorrelated"):
        fit.rotate("oblimin")
    with pytest.raises(ValueError, match="without a ridge"):
        lsfast.cca(X, Y, 2, ridge=1).rotate()


@pytest.mark.parametrize("q", [4, 70])
def test_permutations_are_refits(q):
    X, Y, Z = survey(q=q)
    orders = np.random.default_rng(1).permuted(np.tile(np.arange(60), (20, 1)), axis=1)
    test = lsfast.permutation_test(X, Y, covariates=Z, permutations=orders)
    left = residuals(Y / Y.std(axis=0), Z)

    def ratio(E):
        reduced, full = (np.sum(residuals(E, design) ** 2) for design in (Z, np.c_[X, Z]))
        return (reduced - full) / 3 / (full / 54)

    assert_allclose([test.statistic, *test.draws], [ratio(left), *(ratio(left[o]) for o in orders)])
    assert (test.p_value, test.degrees_of_freedom) == (1 / 21, (3, 54))
    with pytest.raises(ValueError, match="subtract 1"):
        lsfast.permutation_test(X, Y, permutations=orders + 1)


def test_random_permutations_are_uniform():
    # Of the 24 orders of four values, only the given one and its reverse have this correlation.
    x = np.arange(4.0)[:, None]
    test = lsfast.permutation_test(x, x**1.1, n_draws=48_000)
    assert test.p_value == pytest.approx(2 / 24, abs=0.005)
    assert_allclose(np.unique(test.draws.round(6), return_counts=True)[1] / 4000, 1, atol=0.06)


@pytest.mark.skipif(not MITE.exists(), reason="the reference results are absent")
def test_mite_equals_vegan():
    data = np.load(MITE / "mite.npz")
    X, Y, Z = (data[name] for name in "XYZ")
    vegan = json.loads((MITE / "mite_partial_rda.json").read_text())
    fit = lsfast.redundancy(X, Y, 3, covariates=Z, standardize=False)
    assert_allclose(fit.eigenvalues * 70 / 69, vegan["eigenvalues"])
    assert_allclose(fit.loss / 69, vegan["residual"])
    assert_allclose(fit.explained, vegan["r_squared"])
    assert_allclose(fit.adjusted_explained, vegan["adjusted_r_squared"])
    assert_allclose(fit.covariates_explained, vegan["conditioned"] / vegan["total"])
    options = {"standardize": False, "permutations": data["permutations"]}
    test = lsfast.permutation_test(X, Y, covariates=Z, **options)
    assert_allclose([test.statistic, test.p_value], [vegan["F"], vegan["p"]])
    assert_allclose(test.draws, vegan["F_permuted"])
    for by in ("margin", "axis"):
        test = lsfast.permutation_test(X, Y, covariates=Z, by=by, **options)
        assert_allclose([test.statistic, test.p_value], [vegan[by]["F"], vegan[by]["p"]])


def test_a_category_is_tested_as_a_whole():
    frame, _, Y = sites()
    frame["twice"] = 2 * frame.depth
    with pytest.warns(lsfast.FitWarning, match="'depth', 'twice'"):
        test = lsfast.permutation_test(frame, Y, by="margin")
    alone = lsfast.permutation_test(frame[["soil"]], Y, covariates=frame.drop(columns="soil"))
    assert test.names == ("soil", "depth", "cover", "twice")
    assert test.degrees_of_freedom == (2, 0, 1, 0, 55)
    assert_allclose(test.statistic[0], alone.statistic)
    assert np.isnan(test.p_value[1])


def test_triplot():
    pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    frame, _, Y = sites()
    fit = lsfast.redundancy(frame, pd.DataFrame(Y, columns=["$a$", "b", "c", "d"]), 2)
    ax = lsfast.plot.triplot(fit, ax=Figure().subplots())
    assert_allclose(ax.collections[0].get_offsets(), fit.scores)
    tips = np.array([text.xy for text in ax.texts if text.get_text()])
    centroids = pd.DataFrame(fit.scores).groupby(frame.soil.to_numpy()).mean()
    named = {text.get_text(): text.xy for text in ax.texts}
    assert_allclose([named[f"soil[{level}]"] for level in centroids.index], centroids)
    for stretch in (tips[5:6] / fit.x_loadings[2], tips[6:] / fit.loadings):
        assert_allclose(stretch, abs(stretch[0, 0]))
    assert "$a$" in named
    assert f"{fit.eigenvalues[0] / 4:.1%}" in ax.get_xlabel()
    coloured = lsfast.plot.triplot(fit, groups=frame.soil, ax=Figure().subplots())
    assert len(coloured.collections) == 3


def test_groups_keep_their_names():
    _, Y, _ = survey()
    frame = pd.DataFrame(Y, columns=[*"abcd"]).assign(wave=[2, 1, 3] * 20)
    tables = [Y[1::3], Y[::3], Y[2::3]]
    expected = lsfast.sca(tables, 2, group_weights=[1, 2, 3])
    for groups in (frame.groupby("wave"), dict(enumerate(tables, 1))):
        fit = lsfast.sca(groups, 2, group_weights={3: 3, 1: 1, 2: 2})
        assert fit.group_names == (1, 2, 3)
        assert fit.to_pandas()["group_explained"].index.tolist() == [1, 2, 3]
        assert_allclose(fit.patterns, expected.patterns, atol=1e-6)
        assert_allclose(fit.transform(tables[0], group=1), expected.scores[0], atol=1e-6)
        with pytest.raises(ValueError, match=r"one of \[1, 2, 3\], not 0"):
            fit.transform(Y, group=0)


@pytest.mark.parametrize("rotated", [False, True])
def test_diagonalizer(rotated):
    X, Y, _ = survey()
    data, A = np.c_[X, Y[:, :2]], np.diag([4.0, 1, 0, 2, 0])
    if rotated:
        turn = np.linalg.qr(data[:5]).Q
        A = turn @ A @ turn.T
    fit = lsfast.singular_weight_pca(data, 3, weight=A)
    W = fit.diagonalizer
    assert np.linalg.matrix_rank(W) == 5
    assert_allclose(W.T @ np.linalg.pinv(A, 1e-10) @ W, np.diag([1, 1, 1, 0, 0]), atol=1e-10)
    for table in (data, fit.reconstruct()):
        products = (table @ W).T @ (table @ W)
        assert_allclose(products, np.diag(products.diagonal()), atol=1e-11 * products.max())
    assert_allclose(W[:, 1:3], fit.relations)


def test_a_tie_is_reported():
    Y = np.linalg.qr(survey()[1]).Q * [5, 3, 1, 2]
    weight = np.diag([0, 1, 9, 1])
    with pytest.warns(lsfast.FitWarning, match="not unique at rank=2.*rank=1 or rank=3"):
        lsfast.singular_weight_pca(Y, 2, weight=weight)
    assert_allclose(lsfast.singular_weight_pca(Y, 3, weight=weight).loss, 4)


@pytest.mark.filterwarnings("ignore::lsfast.FitWarning")
@pytest.mark.parametrize("ratio", [1e3, 1e6, 1e9])
def test_least_norm_with_uneven_units(ratio):
    r = np.random.default_rng(0)
    X, y = r.normal(size=(12, 40)) * r.uniform(0.3, 3, 40), r.normal(size=12)
    X[:, :3] *= ratio
    # With its largest rows first, Householder's QR is accurate row by row.
    Q, R = np.linalg.qr(X.T)
    expected = Q @ np.linalg.solve(R.T, y)
    assert_allclose(lsfast.regression(X, y, intercept=False).coef, expected, rtol=1e-4)
    assert_allclose(lsfast.linalg.least_squares(y, left=X).x, expected, rtol=1e-4)


def test_components_of_ordinal_items():
    X, Y, _ = survey(300)
    codes = np.digitize(stats.zscore(np.c_[X, Y]), [-0.5, 0.7]).astype(float)
    codes[0, 0] = np.nan
    frame = pd.DataFrame(codes)
    frame[1] = pd.Categorical.from_codes(codes[:, 1].astype(int), ["no", "maybe", "yes"], True)
    fit = lsfast.pca(frame, 2, correlation="polychoric")
    R = lsfast.correlations(frame, method="polychoric").matrix
    assert_allclose(fit.eigenvalues, np.linalg.eigvalsh(R)[:-3:-1])
    assert_allclose(fit.scores[1:], stats.zscore(codes, nan_policy="omit")[1:] @ fit.weights)
    assert_allclose(fit.transform(frame), fit.scores)
    assert (fit.n_missing, np.isfinite(fit.scores).all()) == (1, True)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_matrix_with_means_scores_raw_rows(standardize):
    _, Y, _ = survey()
    given = {"means": Y.mean(axis=0), "spreads": Y.std(axis=0), "standardize": standardize}
    fit = lsfast.pca(np.corrcoef(Y.T), 2, precomputed=True, **given)
    assert_allclose(fit.transform(Y), lsfast.pca(Y, 2, standardize=standardize).scores)


def test_frames_that_only_count_their_rows_give_no_labels():
    frames = [pd.DataFrame(cells, columns=[*"abc"]) for cells in survey()[0].reshape(6, 10, 3)]
    _, rows, columns = lsfast.parafac(frames, 1).labels.coords
    assert (rows, columns.tolist()) == (None, [*"abc"])


@pytest.mark.filterwarnings("ignore::lsfast.FitWarning")
def test_results_of_field_studies_are_saved_whole(tmp_path):
    frame, coded, Y = sites()
    holed = np.where(np.random.default_rng(0).random(Y.shape) < 0.1, np.nan, Y)
    given = {"covariates": frame.cover}
    for fit, method, new, options in (
        (lsfast.regression(frame, Y), "predict", frame, {}),
        (lsfast.redundancy(frame.iloc[:, :2], Y, 2, **given).rotate(), "predict", frame, given),
        (lsfast.cca(coded[:, :3], Y, 2, **given).rotate(), "transform_y", Y, given),
        (lsfast.pca(holed, 2), "transform", holed, {}),
        (lsfast.sca({"a": holed, "b": Y}, 1), "transform", holed, {"group": "a"}),
    ):
        fit.save(tmp_path / "fit.npz")
        loaded = lsfast.load(tmp_path / "fit.npz")
        assert loaded.summary() == fit.summary()
        assert_allclose(*(getattr(each, method)(new, **options) for each in (fit, loaded)), 0)


def test_adjusted_explained_of_cca():
    iris = load_iris().data
    # The mean of RDA.adj.Rsq from vegan's CCorA, with both sets standardised.
    fit = lsfast.cca(iris[:, :2], iris[:, 2:], 2)
    assert_allclose(fit.adjusted_explained, (0.482739230391 + 0.802658121379) / 2)
    assert 0 < lsfast.cca(iris[:, :2], iris[:, 2:], 1).adjusted_explained < fit.adjusted_explained

    X, Y, Z = np.hsplit(load_wine().data, [4, 8])
    both_ways = [lsfast.redundancy(*sets, 4, covariates=Z) for sets in [(X, Y), (Y, X)]]
    for ridge in (0, 2):
        fit = lsfast.cca(X, Y, 4, covariates=Z, ridge=ridge)
        assert_allclose(fit.adjusted_explained, np.mean([f.adjusted_explained for f in both_ways]))


def test_measurements_with_a_stray_text_are_refused():
    y = np.arange(8.0)
    for cells in (["2.8", "3.5", "<2", "4"], ["12", "7", "30", "n.d."], ["2,8", "3,5", "1,0", "4"]):
        frame = pd.DataFrame({"depth": cells * 2})
        with pytest.raises(TypeError, match="'depth' of X holds numbers as text"):
            lsfast.regression(frame, y)
        assert lsfast.regression(frame.astype("category"), y).rank == 3
    assert lsfast.regression(pd.DataFrame({"plot": [*"1212", *"3312"]}), y).rank == 2


def test_a_blank_level_is_reported_in_its_own_column():
    frame = pd.DataFrame({"soil": [*"abcabc"], "use": ["", *"xyzxy"]})
    with pytest.raises(ValueError, match=r"index \(0, 1\), in column 'use',"):
        lsfast.regression(frame, np.arange(6.0))


def test_predictors_that_the_covariates_repeat_are_named():
    frame, _, Y = sites()
    for method in (lsfast.redundancy, lsfast.cca):
        with pytest.warns(lsfast.FitWarning, match=r"explain all of the columns \['soil\["):
            method(frame, Y, 1, covariates=frame.soil)
    with pytest.warns(lsfast.FitWarning, match=r"\['soil'\] of X add nothing"):
        test = lsfast.permutation_test(frame, Y, covariates=frame.soil, by="margin")
    tables = test.to_pandas()
    assert np.isnan([tables["statistic"]["soil"], tables["p_value"]["soil"]]).all()
    assert tables["freedom"]["soil"] == 0
    others = lsfast.permutation_test(
        frame.drop(columns="soil"), Y, covariates=frame.soil, by="margin"
    )
    assert_allclose(tables["statistic"].drop("soil"), others.statistic)


def test_summaries_show_what_a_paper_reports():
    frame, _, Y = sites()
    fit = lsfast.regression(frame, Y[:, 0], sample_weight=np.full(len(Y), 100))
    assert f"n_samples={100 * len(Y)}" in repr(fit)
    assert_allclose(fit.to_pandas()["p_values"], fit.p_values)
    partial = lsfast.redundancy(frame.drop(columns="soil"), Y, 1, covariates=frame.soil)
    assert f"adjusted_explained={partial.adjusted_explained:.2%}" in repr(partial)
    assert f"covariates_explained={partial.covariates_explained:.2%}" in repr(partial)
    by_group = lsfast.sca({2: Y[:20], 1: Y[20:]}, 1)
    assert_allclose(by_group.to_pandas()["scores_1"], by_group.scores[1])


def test_supplementary_variables_by_name():
    r = np.random.default_rng(0)
    answers = pd.DataFrame(r.integers(3, size=(50, 6)), columns=[*"abcdef"])
    fit = lsfast.homogeneity(answers[[*"abc"]], 2)
    named = fit.report(answers, supplementary=["d", "e"], measurements="f")
    given = fit.report(answers, supplementary=answers[["d", "e"]], measurements=answers.f)
    assert named.summary() == given.summary()
    with pytest.raises(ValueError, match="'g'"):
        fit.report(answers, supplementary=["g"])
