import numpy as np
import pytest
from matplotlib.figure import Figure

import analysis_lib as al
from analysis_lib import plots
from analysis_lib.simulation import Design


@pytest.fixture(params=["rank_sum", "poisson"])
def result(request):
    return al.fdr(Design(request.param, m=500, pi0=0.7).draw(np.random.default_rng(0))[0])


@pytest.fixture
def ax():
    return Figure().subplots()


def test_observed_and_expected_both_count_every_test(result, ax):
    assert plots.observed_against_null(result.tests, ax) is ax
    assert sum(bar.get_height() for bar in ax.patches) == pytest.approx(500)
    assert ax.lines[0].get_ydata().sum() == pytest.approx(500)


def test_fdr_against_statistic(result, ax):
    assert plots.fdr_against_statistic(result, ax) is ax
    assert set(ax.lines[0].get_ydata()) <= set(result.lfdr)
    assert set(ax.lines[1].get_ydata()) <= set(result.qvalue)


def test_discoveries_against_cutoff(result, ax):
    assert plots.discoveries_against_cutoff([result, al.fdr(result.tests, "dbh")], ax) is ax
    assert ax.lines[0].get_ydata()[-1] == result.reject(0.2).sum()
    assert [line.get_label() for line in ax.lines] == ["tilted", "dbh"]


def test_volcano(result, ax):
    assert plots.volcano(result, ax, alpha=0.1) is ax
    assert ax.lines[1].get_ydata().max() == pytest.approx(-result.tests.log10_pvalue.min())
