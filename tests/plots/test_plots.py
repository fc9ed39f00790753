"""Plots."""

import keras
import numpy as np
import pytest
from conftest import fit, fitted
from matplotlib import pyplot
from numpy.testing import assert_allclose

import kxnn
from kxnn import plots
from kxnn.plots.style import png


def test_every_plot_of_a_loaded_model(model, houses, tmp_path):
    model.save(tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    sheet = plots.effects(model)
    titles = " ".join(ax.get_title("left") for ax in sheet.axes)
    assert all(f"{row.term}  {row.importance:.1%}" in titles for row in model.terms().itertuples())
    history = plots.history(model)
    assert history.axes[0].texts[0].get_text().strip() == model.make_phases()[0].name
    others = (
        plots.importance(model, "feature"),
        plots.waterfall(model, houses.iloc[3]),
        plots.pruning_path(model),
    )
    assert sum(bar.get_width() for bar in others[0].axes[0].patches) == pytest.approx(1, abs=1e-4)
    last = others[1].axes[0].patches[-1]
    assert last.get_x() + last.get_width() == pytest.approx(model.predict(houses)[3])
    assert all(png(figure, 30).startswith(b"\x89PNG") for figure in (sheet, history, *others))


def test_a_curve_goes_on_given_axes_in_raw_units():
    model, (figure, ax) = fitted("gaminet"), pyplot.subplots()
    assert plots.effect(model, "area", ax) is figure
    line = next(line for line in ax.lines if line.get_label() == "fit")
    assert_allclose(line.get_xydata(), model.effect("area")[["area", "effect"]], rtol=1e-6)
    blank = plots.effect(model, "income").axes[0].get_xticklabels()[-1]
    assert blank.get_text() == "(blank)"
    pyplot.close("all")


def test_the_truth_is_laid_over_the_fit():
    data = kxnn.datasets.gaminet_simulation(3000, 6)
    model = fit(kxnn.GAMINet(), data.frame, data.y)
    png(plots.effects(model, truth=data), 30)
    line = next(
        each
        for each in plots.effect(model, "x1", truth=data).axes[0].lines
        if each.get_label() == "truth"
    )
    x, y = line.get_xydata().T
    assert np.std(y - 8 * (x - 0.5) ** 2) < 0.1
    pyplot.close("all")


def test_a_straight_effect_of_a_skewed_column_keeps_raw_units():
    x = np.random.default_rng(0).lognormal(0, 1.2, (2000, 2))
    y = x[:, 0] + 3 * np.log(x[:, 1])
    labels = [
        kxnn.plots.effect(fit(kxnn.GAMNet(), x, y), n).axes[0].get_xlabel() for n in ("x1", "x2")
    ]
    assert labels == ["x1", "x2 (spaced by rank)"]
