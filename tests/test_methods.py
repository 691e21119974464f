import subprocess
import sys
from dataclasses import replace

import literal
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from outside import data_file
from scipy import stats

import analysis_lib as al
from analysis_lib.estimators import dbh, working_nulls
from analysis_lib.estimators.mixture_weights import fit_weights
from analysis_lib.methods import METHODS
from analysis_lib.simulation import Design, simulate, summarise

TESTS = ("rank_sum", "signed_rank", "fisher", "binomial", "poisson")
tables = st.lists(st.tuples(*[st.integers(0, 12)] * 4), min_size=1, max_size=12)
sides = st.sampled_from(["two-sided", "less", "greater"])


def study(test="rank_sum", **settings):
    return Design(test, **{"m": 1000, "pi0": 0.8, "effect": 1.5} | settings).data(
        np.random.default_rng(0)
    )


@given(tables)
def test_bh_equals_scipy(rows):
    tests = al.fisher(*np.transpose(rows))
    np.testing.assert_allclose(
        al.fdr(tests, "bh").qvalue, stats.false_discovery_control(tests.pvalue)
    )


def test_storey_scales_bh():
    tests = al.rank_sum(*study()[0])
    result = al.fdr(tests, "storey")
    assert result.pi0 == pytest.approx(((tests.pvalue > 0.5).sum() + 1) / 500)
    np.testing.assert_allclose(
        result.qvalue, result.pi0 * stats.false_discovery_control(tests.pvalue)
    )


@given(tables, sides, st.sampled_from([0.051, 0.21]))
def test_dbh_equals_its_definition(rows, alternative, alpha):
    tests = al.fisher(*np.transpose(rows), alternative)
    nulls = [literal.hypergeometric(*row) for row in rows]
    supports = [[literal.count_pvalue(pmf, k, alternative) for k in pmf] for pmf in nulls]
    expected = literal.discrete_bh(tests.pvalue, supports, alpha)
    assert al.fdr(tests, "dbh").reject(alpha).tolist() == expected.tolist()


def test_dbh_past_its_budget_rejects_no_more(monkeypatch):
    tests = al.fisher(*study("fisher")[0])
    exact = al.fdr(tests, "dbh").reject(0.1)
    monkeypatch.setattr(dbh, "MOST_OUTCOMES", 100)
    bounded = al.fdr(tests, "dbh").reject(0.1)
    assert 0 < bounded.sum() < exact.sum() and exact[bounded].all()


def test_the_mixture_weights_are_the_fixed_point_of_em():
    rng = np.random.default_rng(0)
    likelihood, counts, pseudo = (
        rng.random((30, 4)),
        rng.poisson(9, 30) + 1.0,
        np.array([10, 0.3, 0.3, 0.3]),
    )
    weights = np.full(4, 0.25)
    for _ in range(20_000):
        membership = likelihood * weights / (likelihood @ weights)[:, None]
        weights = (counts @ membership + pseudo) / (counts.sum() + pseudo.sum())
    fitted, _, converged = fit_weights(likelihood, counts, pseudo)
    assert converged and fitted == pytest.approx(weights, rel=1e-5)


@pytest.mark.parametrize("test", TESTS)
def test_tilted_ignores_the_order_of_the_rows(test):
    data, _ = study(test)
    data = [np.concatenate([values, values[:5]]) for values in data]
    order = np.random.default_rng(1).permutation(1005)
    result = al.fdr(getattr(al, test)(*data)).to_frame()
    shuffled = al.fdr(getattr(al, test)(*(values[order] for values in data))).to_frame()
    pd.testing.assert_frame_equal(
        shuffled, result.iloc[order].reset_index(drop=True), check_exact=True
    )
    assert result.qvalue[:5].tolist() == result.qvalue[-5:].tolist()


def test_tilted_recovers_a_known_mixture():
    rng = np.random.default_rng(0)
    n, non_null = rng.integers(10, 60, 50_000), rng.random(50_000) < 0.2
    k = rng.binomial(n, np.where(non_null, 0.8, 0.5))
    result = al.fdr(al.binomial(k, n, 0.5))
    truth = 1 / (1 + 0.25 * stats.binom.pmf(k, n, 0.8) / stats.binom.pmf(k, n, 0.5))
    assert result.pi0 == pytest.approx(0.8, abs=0.015)
    assert np.abs(result.lfdr - truth).mean() < 0.02
    assert np.median(result.effect[non_null]) == pytest.approx(np.log(4), abs=0.15)
    assert np.abs(result.effect[~non_null]).mean() < 0.1


def test_precise_effects_are_hardly_shrunk():
    ratio = np.concatenate([np.ones(500), np.geomspace(0.2, 7, 20)])
    result = al.fdr(al.poisson(np.random.default_rng(0).poisson(1e6 * ratio), 1e6))
    np.testing.assert_allclose(result.effect, np.log(ratio), atol=0.01)


def test_pooling_similar_nulls_hardly_changes_the_answer(monkeypatch):
    rng = np.random.default_rng(0)
    mu = rng.lognormal(1, 1, 8000)
    tests = al.poisson(rng.poisson(mu * np.where(rng.random(8000) < 0.2, 3, 1)), mu)
    pooled = al.fdr(tests)
    monkeypatch.setattr(working_nulls, "POOL_BEYOND", 10**9)
    exact = al.fdr(tests)
    assert 0 < np.abs(pooled.lfdr - exact.lfdr).max() < 0.03
    assert pooled.discoveries(0.1) == pytest.approx(exact.discoveries(0.1), rel=0.01)


@pytest.mark.parametrize("budget", [working_nulls.MOST_ATOMS, 0], ids=["listed", "as a normal"])
def test_sparse_rows_in_unequal_groups_hold_the_fdr(budget, monkeypatch):
    """Most such rows sit on one likely outcome, just below the mean."""
    monkeypatch.setattr(working_nulls, "MOST_ATOMS", budget)
    rng = np.random.default_rng(0)
    values = rng.poisson(3, (6000, 410)) * (rng.random((6000, 410)) < 0.02)
    result = al.fdr(al.rank_sum(values[:, :10], values[:, 10:]))
    assert result.pi0 > 0.95 and result.discoveries(0.1) == 0
    values[:600, :10] += rng.random((600, 10)) < 0.4
    result = al.fdr(al.rank_sum(values[:, :10], values[:, 10:]))
    rejected = result.reject(0.1)
    assert result.lfdr[600:].mean() > 0.85
    assert rejected[:600].mean() > 0.75 and rejected[600:].sum() <= 0.12 * rejected.sum()


def test_tilted_follows_the_two_sided_order_of_a_given_null():
    uniform = al.from_null([0] * 50 + list(range(0, 1000, 10)), stats.randint(0, 1000))
    assert al.fdr(uniform).discoveries(0.2) == 0  # every p-value is 1
    support = np.arange(41)
    pmf = (stats.binom.pmf(support, 40, 0.2) + stats.binom.pmf(support, 40, 0.8)) / 2
    x = np.append([20] * 100, np.random.default_rng(0).choice(support, 900, p=pmf))
    assert al.fdr(al.from_null(x, (support, pmf))).reject(0.05)[:100].all()


def test_efron_refuses_sparse_counts():
    mu = np.geomspace(0.01, 1, 500)
    with pytest.raises(ValueError, match="more likely than not"):
        al.fdr(al.poisson(np.random.default_rng(0).poisson(mu), mu), "efron")


def test_strong_evidence_in_small_counts_is_not_outranked_by_a_prior():
    """Every large count is non-null here, so its stratum alone would call any outcome certain."""
    rng = np.random.default_rng(0)
    mu = np.repeat([2, 10**4], 3000)
    ratio = np.where(mu > 2, rng.lognormal(0, 0.05, 6000), np.where(rng.random(6000) < 0.1, 5, 1))
    frame = al.fdr(al.poisson(rng.poisson(mu * ratio), mu)).to_frame()
    assert frame.qvalue[frame.pvalue < 0.002].max() < 0.05
    assert frame.lfdr[frame.pvalue > 0.5].min() > 0.3


def test_no_discovery_rests_on_the_prior_alone():
    a = np.array([9] * 300 + [1] * 300)
    result = al.fdr(al.fisher(a, 20 - a, 0, 20))
    assert result.reject(0.2).tolist() == (a == 9).tolist()


@given(tables, sides)
def test_tilted_is_sane_on_any_few_tables(rows, alternative):
    result = al.fdr(al.fisher(*np.transpose(rows), alternative))
    frame = result.to_frame()
    assert result.converged and 0 < result.pi0 <= 1
    assert frame[["lfdr", "qvalue"]].stack().between(0, 1).all()
    assert (frame.effect * frame.direction >= 0).all()


def test_the_default_holds_the_fdr():
    """A quick part of benchmarks/calibration.py."""
    designs = {}
    for test in TESTS:
        base = Design(test, m=300, pi0=0.7, effect=1.5, share_up=0.7)
        designs |= {
            (test, "dense"): base,
            (test, "correlated"): replace(base, pi0=0.95, correlation=0.5),
            (test, "none"): replace(base, pi0=1),
            (test, "one test"): replace(base, pi0=1, m=1),
            (test, "few tests"): replace(base, m=20),
        }
    runs = simulate(designs, ["tilted"], [0.05, 0.1], replicates=150, n_jobs=1, progress=False)
    scores = summarise(runs)
    assert (scores.fdr <= scores.level + 2 * scores.fdr_se).all()
    assert scores[scores.design.str[1] == "dense"].power.min() > 0.1


def test_the_scoreboard():
    script = data_file("../scoreboard/score.py")
    ran = subprocess.run([sys.executable, "-B", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("alternative", "side"), [("greater", 1), ("less", -1)])
def test_only_the_chosen_side_is_discovered(method, alternative, side):
    tests = al.rank_sum(*study(effect=3, share_up=0.5)[0], alternative)
    result = al.fdr(tests, method)
    for alpha in (0.3, 0.99):
        assert set(tests.direction[result.reject(alpha)]) == {side}


@pytest.mark.parametrize("method", METHODS)
def test_untestable_rows_stay_in_place_and_do_not_count(method):
    x, y = (pd.DataFrame(values, [f"g{row % 900}" for row in range(1000)]) for values in study()[0])
    complete = al.fdr(al.rank_sum(x[1:], y[1:]), method)
    x.iloc[0] = np.nan
    result = al.fdr(al.rank_sum(x, y), method)
    frame = result.to_frame()
    assert frame.index.equals(x.index) and result.reject(0.1).index.equals(x.index)
    assert frame.status.iloc[0] == "untestable" and frame.iloc[0, :-1].isna().all()
    assert result.reject(0.1).tolist() == [False, *complete.reject(0.1)]
    pd.testing.assert_frame_equal(frame[1:], complete.to_frame())
    assert "Untestable rows, which do not count as tests: 1." in repr(result)


@pytest.mark.parametrize("method", [name for name in METHODS if name != "efron"])
@pytest.mark.parametrize(("x", "why"), [([[1, 1]] * 3, "is constant"), ([[2, 3]], "are too small")])
def test_degenerate_studies_find_nothing(method, x, why):
    result = al.fdr(al.rank_sum(x, np.ones_like(x)), method)
    assert result.discoveries(0.05) == 0
    assert why in " ".join(result.summary().split())


@pytest.mark.parametrize(
    ("method", "name"), [("bh", "lfdr"), ("storey", "lfdr"), ("dbh", "qvalue")]
)
def test_a_method_says_what_it_lacks(method, name):
    result = al.fdr(al.binomial([1, 9], 10, 0.5), method)
    with pytest.raises(al.NotDefinedError, match=f"'{method}' has no"):
        getattr(result, name)
    assert result.to_frame()[name].isna().all()


def test_the_summary():
    result = al.fdr(al.fisher(*study("fisher")[0]))
    row = next(line for line in repr(result).splitlines() if "BH's" in line).split()[1:]
    assert list(map(int, row)) == [
        al.fdr(result.tests, "bh").discoveries(a) for a in (0.01, 0.05, 0.1)
    ]
    assert f"pi0 = {result.pi0:.3f}; the fit converged" in result._repr_html_()
    assert list(result.to_frame()) == [
        "statistic", "direction", "effect", "pvalue", "log10_pvalue", "min_pvalue", "lfdr",
        "qvalue", "status",
    ]  # fmt: skip
