from io import BytesIO

import numpy as np
import pytest
from matplotlib import font_manager

from evenhand import RefusedError, model_fairness
from evenhand.fairness_test.plots import KINDS

# Matplotlib warns of every character that it cannot draw.
pytestmark = pytest.mark.filterwarnings("error")

EVEN = (20, 20, 20, 20)


def line(axes, label):
    return next(line for line in axes.lines if line.get_label().startswith(label))


@pytest.mark.parametrize("kind", KINDS)
def test_each_plot_draws_awkward_groups_and_names(groups, kind):
    counts = {"$a$": (9, 9, 9, 0), r"$\nonsense$": EVEN, "no positives": (3, 3, 0, 0)}
    figure = model_fairness(**groups(counts), privileged="$a$", metric="tprp", prior=3).plot(kind)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_the_plots_show_the_results_figures(compas):
    test = model_fairness(**compas, metric="sp", prior=True)
    odds, parity = test.odds_ratio.loc["Female"], test.parity.loc["Female"]
    factor = pytest.approx(odds["log_bf10"] / np.log(10))
    (interval,) = test.plot().axes[0].collections[0].get_segments()
    assert interval[:, 0].tolist() == [parity["lb"], parity["ub"]]
    assert line(test.plot("posterior").axes[0], "median").get_xdata() == np.log(odds["median"])
    assert line(test.plot("robustness").axes[0], "evidence").get_ydata()[0] == factor
    assert line(test.plot("sequential").axes[0], "your").get_xydata()[-1].tolist() == [6172, factor]


@pytest.mark.parametrize("metric", ["pp", "prp", "dp"])
def test_infinite_and_undefined_parities_are_written_out(groups, metric):
    figure = model_fairness(**groups({"a": (9, 0, 9, 0), "b": EVEN}), metric=metric).plot()
    figure.savefig(BytesIO())
    assert figure.axes[0].texts[0].get_text() == ("undefined" if metric == "prp" else "infinite")


def test_other_scripts_find_a_font(groups):
    if not any("CJK" in font.name for font in font_manager.fontManager.ttflist):
        pytest.skip("needs a font for Chinese")
    figure = model_fairness(**groups({"a": EVEN, "汉族": EVEN, "عربي": EVEN})).plot()
    figure.savefig(BytesIO())
    assert len(figure.axes[0].get_yticklabels()[0].get_fontfamily()) > 1


def test_of_many_groups_those_with_most_evidence_are_shown(groups):
    counts = {f"g{i:03}": EVEN for i in range(500)} | {"z": (20, 40, 20, 1)}
    figure = model_fairness(**groups(counts)).plot()
    assert figure.axes[0].get_yticklabels()[-1].get_text() == "z"
    assert "40 of 500 groups" in figure.get_suptitle()


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({}, "pie", "'estimates'"),
        ({}, "posterior", "prior"),
        ({"prior": True, "metric": "dp"}, "robustness", "count"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(compas, options, kind, message):
    with pytest.raises(RefusedError, match=message):
        model_fairness(**compas, **options).plot(kind)


def test_a_sequence_is_not_drawn_from_data_that_has_changed(groups):
    arguments = groups({"a": EVEN, "b": EVEN})
    test = model_fairness(**arguments, prior=True)
    arguments["data"].loc[0, "n"] += 1
    with pytest.raises(RefusedError, match="changed"):
        test.plot("sequential")
