from fractions import Fraction
from itertools import product

import literal
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import analysis_lib as al

sides = st.sampled_from(["two-sided", "less", "greater"])
count = st.integers(0, 40)


def check(tests, pmf, observed, alternative):
    assert tests.pvalue[0] == pytest.approx(
        literal.count_pvalue(pmf, observed, alternative), rel=1e-10, abs=0
    )
    smallest = min(literal.count_pvalue(pmf, k, alternative) for k in (min(pmf), max(pmf)))
    assert tests.min_pvalue[0] == pytest.approx(smallest, rel=1e-10, abs=0)


@given(count, count, count, count, sides)
def test_fisher_equals_exact_arithmetic(a, b, c, d, alternative):
    check(al.fisher(a, b, c, d, alternative), literal.hypergeometric(a, b, c, d), a, alternative)


@given(count, count, st.integers(1, 29), sides)
def test_binomial_equals_exact_arithmetic(k, failures, thirtieths, alternative):
    n, p = k + failures, Fraction(thirtieths, 30)
    check(al.binomial(k, n, float(p), alternative), literal.binomial(n, p), k, alternative)


@given(count, st.floats(0.001, 60), sides)
def test_poisson_equals_summation(k, mu, alternative):
    pmf = dict(enumerate(map(Fraction, stats.poisson.pmf(np.arange(300), mu))))
    expected = literal.count_pvalue(pmf, k, alternative)
    tests = al.poisson(k, mu, alternative)
    assert tests.pvalue[0] == pytest.approx(expected, rel=1e-9, abs=0)
    assert tests.min_pvalue[0] == pytest.approx(
        np.exp(-mu) * (alternative == "less"), abs=0, rel=1e-9
    )


def test_every_small_table_and_both_of_two_equal_modes():
    tables = list(product(range(7), repeat=4))
    expected = [literal.count_pvalue(literal.hypergeometric(*t), t[0], "two-sided") for t in tables]
    assert al.fisher(*np.transpose(tables)).pvalue == pytest.approx(expected, rel=1e-10, abs=0)
    mu = np.array([1, 4, 100, 10**9])
    assert set(al.poisson(mu - 1, mu).pvalue) == set(al.poisson(mu, mu).pvalue) == {1}


@pytest.mark.parametrize("n", [10**4, 10**6])
def test_large_counts_equal_the_incomplete_beta_function(n):
    k = np.rint(n / 2 + np.array([0.01, 0.5, 2, 5, 12, 30]) * np.sqrt(n) / 2) + 1
    upper = special.betainc(k, n - k + 1, 0.5)
    assert al.binomial(k, n, 0.5, "greater").pvalue == pytest.approx(upper, rel=1e-8, abs=0)
    assert al.binomial(n - k, n, 0.5).pvalue[1:] == pytest.approx(2 * upper[1:], rel=1e-8, abs=0)


def test_fisher_with_billions_in_every_cell_is_normal():
    a, b, c, d = 2 * 10**9 + 60_000, 2 * 10**9, 2 * 10**9, 2 * 10**9 + 60_000
    chi_square = stats.chi2_contingency([[a, b], [c, d]]).pvalue
    assert al.fisher(a, b, c, d).pvalue[0] == pytest.approx(chi_square, rel=1e-6, abs=0)


def test_small_integer_types_do_not_overflow():
    cells = np.array([200, 100, 90, 210], np.uint8)
    assert al.fisher(*cells).pvalue[0] == pytest.approx(
        stats.fisher_exact([[200, 100], [90, 210]]).pvalue, rel=1e-9, abs=0
    )


def test_log_p_survives_underflow():
    assert al.binomial(5000, 5000, 0.5).log10_pvalue[0] == pytest.approx(-4999 * np.log10(2))
    assert al.poisson(0, 1e9, "less").log10_pvalue[0] == pytest.approx(-1e9 / np.log(10))


@pytest.mark.parametrize("mu", [1e-200, 1e-30, 1e-3, 0.7, 90])
def test_outcomes_on_both_sides_of_the_overflow_of_their_terms(mu):
    k, ahead = np.arange(400, 0, -1), np.arange(600)
    log_tail = special.logsumexp(stats.poisson.logpmf(k[:, None] + ahead, mu), axis=1)
    found = al.poisson(k, mu, "greater").log10_pvalue
    assert found == pytest.approx(log_tail / np.log(10), rel=1e-11, abs=1e-12)
    assert al.poisson(k, mu).log10_pvalue[k > 3 * mu] == pytest.approx(found[k > 3 * mu], rel=1e-11)


@pytest.mark.parametrize("mu", [2, 10**5])
def test_normal_scores_below_at_and_above_the_mean(mu):
    k, law = mu + np.arange(-1, 2), stats.poisson(mu)
    expected = special.ndtri(law.cdf(k) - law.pmf(k) / 2)
    assert al.poisson(k, mu).cells.normal_score == pytest.approx(expected, rel=1e-6)


def test_nulls_with_one_outcome():
    for tests in (
        al.binomial([0, 0, 5], [0, 5, 5], [0.5, 0, 1]),
        al.poisson(0, 0),
        al.fisher(0, 0, 0, 0),
    ):
        assert set(tests.pvalue) == set(tests.min_pvalue) == {1}
        assert set(tests.status) == {"constant"}


@pytest.mark.parametrize("n", [3000, 17_000, 40_000, 3 * 10**6])
@pytest.mark.parametrize("test", ["fisher", "binomial", "poisson"])
def test_wide_and_skewed_nulls_equal_summation(test, n):
    """These sizes lie on both sides of the change from sums to integrals."""
    law = {
        "fisher": stats.hypergeom(20 * n, 6 * n, n),
        "binomial": stats.binom(n, 0.3),
        "poisson": stats.poisson(0.3 * n),
    }[test]
    k = np.rint(law.mean() + law.std() * np.array([-25, -6, -1, -0.1, 0, 0.3, 2, 9, 25]))
    support = np.arange(max(law.mean() - 32 * law.std(), 0) // 1, law.mean() + 45 * law.std())
    before = support[:-1]
    ratio = {
        "fisher": (6 * n - before) * (n - before) / (13 * n + before + 1),
        "binomial": (n - before) * 3 / 7,
        "poisson": 0.3 * n,
    }[test] / (before + 1)
    pmf = special.softmax(np.append(0, np.cumsum(np.log(ratio))))
    columns = {
        "fisher": (6 * n - k, n - k, 13 * n + k),
        "binomial": (n, 0.3),
        "poisson": (0.3 * n,),
    }
    for alternative, extreme in {
        "less": support <= k[:, None],
        "greater": support >= k[:, None],
        "two-sided": pmf <= pmf[np.searchsorted(support, k), None] * (1 + 1e-7),
    }.items():
        found = getattr(al, test)(k, *columns[test], alternative).pvalue
        assert found == pytest.approx(extreme @ pmf, rel=1e-10, abs=0)


def test_the_largest_counts_are_normal():
    mu, z = 9e14, np.array([0.5, 3, 8])
    k = mu + z * mu**0.5
    assert al.poisson(k, mu).pvalue == pytest.approx(2 * special.ndtr(-z), rel=1e-5, abs=0)
    upper = al.binomial(2 * 10**12 + z * 10**6, 4 * 10**12, 0.5, "greater").pvalue
    assert upper == pytest.approx(special.ndtr(0.5e-6 - z), rel=1e-8, abs=0)
    # Within sqrt(2e-7) sd of the mode, the outcomes count as equally probable.
    assert al.poisson(mu + 10_000, mu).pvalue[0] == pytest.approx(1, rel=1e-8)


@given(
    st.lists(st.sampled_from([0, 1, 2, 30, 10**3, 10**6, 10**9, 10**12]), min_size=4, max_size=4)
)
def test_swapping_the_groups_mirrors_the_tails_and_the_odds_ratio(table):
    a, b, c, d = table
    for side, mirrored in [("less", "greater"), ("greater", "less"), ("two-sided", "two-sided")]:
        one, other = al.fisher(a, b, c, d, side), al.fisher(c, d, a, b, mirrored)
        assert one.log10_pvalue == pytest.approx(other.log10_pvalue, rel=1e-9, abs=1e-10)
    assert one.log2_ratio == pytest.approx(-other.log2_ratio, abs=1e-6, nan_ok=True)
    assert one.ci_low == pytest.approx(1 / other.ci_high, rel=1e-6, abs=0)


def test_a_small_entry_beside_a_huge_one_keeps_its_digits():
    table = 10**15, 10**12, 10**9, 10**6 + 2000
    assert al.fisher(*table).pvalue == pytest.approx(
        al.fisher(*table[::-1]).pvalue, rel=1e-9, abs=0
    )


def test_many_rows_equal_each_row_alone():
    rng = np.random.default_rng(0)
    table = rng.poisson(rng.lognormal(2, 2, 40_000), (4, 40_000))
    together = al.fisher(*table).to_frame()
    for row in (0, 777, 39_999):
        alone = al.fisher(*table[:, row]).to_frame()
        pd.testing.assert_frame_equal(together.iloc[[row]].reset_index(drop=True), alone, atol=0)


@pytest.mark.parametrize("omit", [0, 1e-3, 1e-10])
def test_tables_hold_all_but_what_they_may_omit(omit):
    n = np.array([1, 2, 9, 400, 5000])
    for tests, law in [
        (al.poisson(n, n + 0.01), stats.poisson(n[:, None] + 0.01)),
        (al.binomial(0, n, 0.03), stats.binom(n[:, None], 0.03)),
        (
            al.fisher(n, 0, 7, 3 * n),
            stats.hypergeom(4 * n[:, None] + 7, n[:, None], n[:, None] + 7),
        ),
    ]:
        null, outcome, pmf = tests.cells.nulls.tabulate(np.arange(len(n)), omit).entries()
        expected = np.exp(law.logpmf(outcome))[null, np.arange(len(null))]
        assert pmf == pytest.approx(expected, rel=1e-9, abs=1e-300)
        assert tests.cells.nulls.sd == pytest.approx(law.std().ravel())
        assert np.bincount(null, pmf) == pytest.approx(1, abs=2 * omit + 1e-12)


@pytest.mark.parametrize(
    ("test", "data", "p", "estimate", "low", "high"),
    [
        ("fisher", (3, 1, 1, 3), 0.48571428571, 6.40831, 0.211733, 621.934),
        ("fisher", (7, 13, 0, 20), 0.008316008316, np.inf, 1.79337, np.inf),
        ("fisher", (0, 9, 4, 2), 0.010989010989, 0, 0, 0.695258),
        ("fisher", (12, 288, 31, 262), 0.0023544334545, 0.352741, 0.161443, 0.724094),
        ("fisher", (5210, 14790, 5000, 15100), 0.0070636356929, 1.06381, 1.01682, 1.11301),
        ("fisher", (14, 386, 52000, 11947600), 4.2463893372e-09, 8.33261, 4.51275, 14.1578),
        ("binomial", (1, 24, 0.2), 0.069231553409, 0.04166666667, 0.001054352445, 0.2112016835),
        ("binomial", (0, 10, 0.5), 0.001953125, 0, 0, 0.3084971078),
        ("binomial", (10, 10, 0.3), 5.9049e-06, 1, 0.6915028922, 1),
        ("binomial", (51264, 1e+05, 0.5), 1.3331285612e-15, 0.51264, 0.5095366863, 0.5157425805),
        ("binomial", (300900, 1e+06, 0.3), 0.049661214178, 0.3009, 0.3000011415, 0.3018000118),
        ("poisson", (0, 4.5), 0.028201729438, 0, 0, 0.8197509898),
        ("poisson", (12, 4.5), 0.0024042835731, 2.666666667, 1.37790558, 4.658130011),
        ("poisson", (1, 0.001), 0.00099950016662, 1000, 25.31780798, 5571.643391),
        ("poisson", (700, 1000.5), 1.2349789151e-23, 0.6996501749, 0.6487733938, 0.7534566338),
        ("poisson", (1003000, 1e+06), 0.0027086708345, 1.003, 1.001038046, 1.00496485),
    ],
)  # fmt: skip
def test_p_estimate_and_interval_equal_r(test, data, p, estimate, low, high):
    """R 4.5.3's fisher.test(matrix(data, 2, byrow = TRUE)), binom.test and poisson.test."""
    assert getattr(al, test)(*data).pvalue[0] == pytest.approx(p, rel=1e-9, abs=0)
    tests = getattr(al, test)(*data, "less")
    found, expected = np.ravel([tests.estimate, tests.ci_low, tests.ci_high]), [estimate, low, high]
    if test == "fisher":  # R finds the odds ratio, or its inverse if that is smaller, to 1.2e-4
        found, expected = (1 - 1 / (1 + np.array(x)) for x in (found, expected))
    assert found == pytest.approx(expected, rel=1e-9, abs=1.2e-4 * (test == "fisher"))


@pytest.mark.parametrize(
    "table",
    [
        (1, 1, 1, 1),
        (1, 9, 8, 2),
        (1, 1, 1, 10**6),
        (40, 3, 900, 2000),
        (800, 5, 6, 790),
        (300, 30, 25, 500),
        (15, 400, 900, 300),
        (3000, 5000, 4000, 9000),
        (30_000, 20_000, 21_000, 19_000),
    ],
)
def test_the_odds_ratio_solves_its_equations(table):
    a, b, c, d = table
    tests = al.fisher(a, b, c, d)
    k = np.arange(max(a - d, 0), a + min(b, c) + 1)
    log_null = -special.gammaln(np.array([k, a + b - k, a + c - k, d - a + k]) + 1).sum(axis=0)
    at_estimate, at_low, at_high = (
        special.softmax(log_null + k * np.log(odds))
        for odds in (tests.estimate, tests.ci_low, tests.ci_high)
    )
    assert at_estimate @ (k - a) / (at_estimate @ (k - a) ** 2) == pytest.approx(0, abs=1e-7)
    assert [at_low[k >= a].sum(), at_high[k <= a].sum()] == pytest.approx([0.025] * 2, rel=1e-6)


def test_every_extreme_table_has_an_interval_around_its_estimate():
    tables = np.transpose(list(product([0, 1, 2, 30, 1e3, 1e6, 1e9, 1e15], repeat=4)))
    frame = al.fisher(*tables).to_frame().query("status == 'exact'")
    assert ((frame.ci_low <= frame.estimate) & (frame.estimate <= frame.ci_high)).all()
    assert np.isfinite(frame.log10_pvalue).all()


def test_a_huge_table_has_woolfs_interval():
    table = np.array([3e14, 2e14, 1e14, 5e14])
    tests, half = al.fisher(*table), special.ndtri(0.975) * np.sqrt((1 / table).sum())
    found = np.log(np.ravel([tests.ci_low, tests.estimate, tests.ci_high]) / 7.5)
    assert found == pytest.approx([-half, 0, half], abs=1e-6 * half)


def test_effects_keep_the_rows_and_are_missing_where_the_data_say_nothing():
    k = pd.Series({"up": 8, "none": 0, "missing": None, "empty": 0, "again": 8})
    frame = al.binomial(k, [10, 10, 10, 0, 10], 0.2).to_frame(intervals=k == 8)
    np.testing.assert_equal(frame.log2_ratio.to_numpy(), [2, -np.inf, np.nan, np.nan, 2])
    assert frame.ci_low.dropna().index.tolist() == ["up", "again"]
    np.testing.assert_equal(al.poisson([8, 0], [2, 0]).log2_ratio, [2, np.nan])
    constant = al.fisher(0, 5, 0, 7).to_frame()[["estimate", "ci_low", "ci_high"]]
    np.testing.assert_equal(constant.to_numpy(), [[np.nan, 0, np.inf]])
    assert al.fisher(np.nan, 1, 1, 1).to_frame().estimate.isna().all()
