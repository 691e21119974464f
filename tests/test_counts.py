from fractions import Fraction
from itertools import product

import literal
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import analysis_lib as al

sides = st.sampled_from(["two-sided", "less", "greater"])
count = st.integers(0, 40)


def check(tests, pmf, observed, alternative):
    assert tests.pvalue[0] == pytest.approx(
        literal.count_pvalue(pmf, observed, alternative), rel=1e-10
    )
    smallest = min(literal.count_pvalue(pmf, k, alternative) for k in (min(pmf), max(pmf)))
    assert tests.min_pvalue[0] == pytest.approx(smallest, rel=1e-10)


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
    assert al.poisson(k, mu, alternative).pvalue[0] == pytest.approx(expected, rel=1e-9)


def test_every_small_table_and_both_of_two_equal_modes():
    tables = list(product(range(7), repeat=4))
    expected = [literal.count_pvalue(literal.hypergeometric(*t), t[0], "two-sided") for t in tables]
    assert al.fisher(*np.transpose(tables)).pvalue == pytest.approx(expected, rel=1e-10)
    mu = np.array([1, 4, 100, 10**9])
    assert set(al.poisson(mu - 1, mu).pvalue) == set(al.poisson(mu, mu).pvalue) == {1}


@pytest.mark.parametrize("n", [10**4, 10**6, 4 * 10**9])
def test_large_counts_equal_the_incomplete_beta_function(n):
    k = np.rint(n / 2 + np.array([0.01, 0.5, 2, 5, 12, 30]) * np.sqrt(n) / 2) + 1
    upper = special.betainc(k, n - k + 1, 0.5)
    assert al.binomial(k, n, 0.5, "greater").pvalue == pytest.approx(upper, rel=1e-8, abs=0)
    assert al.binomial(n - k, n, 0.5).pvalue[1:] == pytest.approx(2 * upper[1:], rel=1e-8, abs=0)


def test_fisher_with_billions_in_every_cell_is_normal():
    a, b, c, d = 2 * 10**9 + 60_000, 2 * 10**9, 2 * 10**9, 2 * 10**9 + 60_000
    chi_square = stats.chi2_contingency([[a, b], [c, d]]).pvalue
    assert al.fisher(a, b, c, d).pvalue[0] == pytest.approx(chi_square, rel=1e-6)


def test_small_integer_types_do_not_overflow():
    cells = np.array([200, 100, 90, 210], np.uint8)
    assert al.fisher(*cells).pvalue[0] == pytest.approx(
        stats.fisher_exact([[200, 100], [90, 210]]).pvalue, rel=1e-9, abs=0
    )


def test_log_p_survives_underflow():
    assert al.binomial(5000, 5000, 0.5).log10_pvalue[0] == pytest.approx(-4999 * np.log10(2))
    assert al.poisson(0, 1e9, "less").log10_pvalue[0] == pytest.approx(-1e9 / np.log(10))
    geometric = al.from_null([3000], stats.geom(0.5), "greater")
    assert geometric.log10_pvalue[0] == pytest.approx(-2999 * np.log10(2))


def test_nulls_with_one_outcome():
    for tests in (
        al.binomial([0, 0, 5], [0, 5, 5], [0.5, 0, 1]),
        al.poisson(0, 0),
        al.fisher(0, 0, 0, 0),
    ):
        assert set(tests.pvalue) == set(tests.min_pvalue) == {1}
        assert set(tests.status) == {"constant"}


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize(
    "null",
    [
        stats.nbinom(3, 0.3),
        stats.poisson_binom([0.1, 0.2, 0.7] * 3),
        stats.hypergeom(30, 12, 9),
        stats.binom(n=9, p=0.4),
        stats.poisson(3, loc=1),
    ],
    ids=lambda null: null.dist.name,
)
def test_a_scipy_null_equals_its_table(null, alternative):
    support, x = np.arange(400), np.array([1, 2, 5, 9, np.nan])
    pmf = dict(enumerate(map(Fraction, null.pmf(support))))
    expected = [*(literal.count_pvalue(pmf, k, alternative) for k in (1, 2, 5, 9)), np.nan]
    for given_as in (null, (support[::-1], null.pmf(support)[::-1])):
        assert al.from_null(x, given_as, alternative).pvalue == pytest.approx(expected, nan_ok=True)


def test_each_row_may_have_its_own_scipy_null():
    null = stats.nbinom([2, 5, 2], [0.5, 0.1, 0.5])
    assert al.from_null([4, 70, 0], null, "greater").pvalue == pytest.approx(null.sf([3, 69, -1]))
