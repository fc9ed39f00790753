"""HybridNet finds each kind of term where there is one, and nowhere else."""

import re

import keras
import numpy as np
import pandas as pd
import pytest
from conftest import fit, fitted
from numpy.testing import assert_allclose

import kxnn
from kxnn.plots.style import png

pytestmark = pytest.mark.xdist_group("hybridnet")
TRUE_TERMS = {
    ("main", "a"),
    ("pair", "bc"),
    ("triple", "def"),
    ("ridge", "ghi"),
}


def four_kinds(rows=3000, seed=0):
    """The ridge's columns have units of their own. j and k are noise."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.uniform(-1, 1, (rows, 11)), columns=list("abcdefghijk"))
    signal = np.sin(3 * x.a) + 2 * x.b * x.c + 3 * x.d * x.e * x.f
    signal += np.sin(2 * x.g - 1.5 * x.h + 1.5 * x.i)
    x = x.assign(g=50 + 20 * x.g, h=1e5 * x.h)
    return x, signal.to_numpy(), signal.to_numpy() + rng.normal(0, 0.5, rows)


def kinds(model):
    return {(row.kind, "".join(row.features)) for row in model.terms().itertuples()}


def formula(model):
    lines = []
    model.summary(lines.append)
    return re.search("ridge 1, where index = (.*)", lines[0])[1]


def by_hand(model, x):
    """The first ridge's contributions, from its printed formula and its table."""
    text, curve = formula(model).replace("×", "*").replace("−", "-"), model.effect("ridge 1")
    index = eval(text, {"min": np.minimum, "max": np.maximum}, dict(x))
    return np.interp(index, curve["index"], curve.effect)


@pytest.fixture(scope="module")
def hybrid():
    x, _, y = four_kinds()
    return fit(kxnn.HybridNet(), x, y)


def test_finds_exactly_the_true_terms(hybrid):
    assert kinds(hybrid) == TRUE_TERMS
    x, signal, _ = four_kinds(seed=1)
    assert np.mean((hybrid.predict(x) - signal) ** 2) < 0.01


def test_a_bare_parity_of_three_is_found():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.integers(0, 2, (2000, 20)), columns=list("abcdefghijklmnopqrst"))
    y = (x.c + x.k + x.t).to_numpy() % 2 + rng.normal(0, 0.5, len(x))
    assert kinds(fit(kxnn.HybridNet(), x, y)) == {("triple", "ckt")}


def test_a_ridge_has_exact_zeros_and_its_formula_in_raw_units(hybrid):
    raw = hybrid.directions(raw=True)["ridge 1"]
    assert raw.index[raw != 0].tolist() == ["g", "h", "i"]
    assert_allclose(raw[["h", "i"]] / raw.g, [-1.5e-4, 15], rtol=0.05)
    x = four_kinds(200, seed=1)[0]
    assert_allclose(by_hand(hybrid, x), hybrid.explain(x)["ridge 1"], atol=5e-3)


def test_a_formula_shows_where_a_long_tail_is_cut_off():
    x, _, y = four_kinds()
    x.loc[:9, "g"] = np.geomspace(71, 1e5, 10)
    model = fit(kxnn.HybridNet(), x, y)
    assert "min(g, " in formula(model)
    assert_allclose(by_hand(model, x), model.explain(x)["ridge 1"], atol=5e-3)


def test_a_date_counts_in_days_in_a_formula():
    x, _, y = four_kinds()
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * x.i, "D")
    model = fit(kxnn.HybridNet(), x.assign(i=dates), y)
    per_day = float(re.search(r"(\S+) × days\(i − 20(19-12|20-01)", formula(model))[1])
    assert per_day == pytest.approx(model.directions()["ridge 1"].i / (100 * x.i.std()), 0.01)


@pytest.mark.parametrize("init", ["newton", "random"])
def test_a_triple_holds_no_pair_or_main_effect(init, trained):
    fitted = trained("hybridnet", init).fitted()
    (term,) = (each for each in fitted.effects if each.kind == "triple")
    table = fitted.effects[term].values[..., 0]
    for axis, side in enumerate(term.sides):
        assert np.ptp(np.tensordot(side.axis.mass, table, (0, axis))) < 1e-4 * np.ptp(table)


def test_a_triple_is_drawn_as_heat_maps_on_one_scale():
    model = fitted("hybridnet")
    figure = kxnn.plots.effect(model, ("district", "area", "age"))
    panels = [ax for ax in figure.axes[0].child_axes if ax.images]
    assert [ax.get_title() for ax in panels] == [
        f"district = {each}" for each in ("north", "old town", "south")
    ]
    assert len({ax.images[0].get_clim() for ax in panels}) == 1
    table = model.effect("area & age & district").query("district == 'south'")
    assert_allclose(np.sort(panels[2].images[0].get_array().ravel()), np.sort(table.effect))
    png(figure, 30)


@pytest.mark.parametrize("seed", range(3))
def test_an_additive_truth_gets_the_model_of_gaminet(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (1500, 6)) + rng.uniform(-1, 1, (1500, 1))
    y = x[:, :4].sum(axis=1) + np.cos(2 * x[:, 4]) + rng.normal(size=len(x))
    hybrid, plain = (fit(kind(), x, y) for kind in (kxnn.HybridNet, kxnn.GAMINet))
    assert kinds(hybrid) == kinds(plain)
    assert_allclose(hybrid.predict(x), plain.predict(x), atol=0.03)


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson"])
def test_other_families_find_the_triple_and_the_ridge(family):
    (x, signal, _), rng = four_kinds(4000), np.random.default_rng(0)
    y = {
        "binomial": rng.logistic(size=len(x)) < 2 * signal,
        "multinomial": np.argmax(np.outer(signal, [-1, 0, 1]) + rng.gumbel(size=(len(x), 3)), 1),
        "poisson": rng.poisson(np.exp(1 + signal / 2)),
    }[family]
    assert kinds(fit(kxnn.HybridNet(family=family), x, y)) >= TRUE_TERMS


def test_a_monotone_column_stays_out_of_ridges_and_is_proved_in_triples():
    x, _, y = four_kinds()
    model = kxnn.HybridNet(monotone={"d": "increasing", "g": "increasing"})
    fit(model, x, y + 3 * x.d.to_numpy() + x.g.to_numpy() / 10)
    assert ("triple", "def") in kinds(model)
    assert not model.directions().loc["g"].any()
    assert model.verify()
    for name, step in [("d", 0.1), ("g", 2)]:
        lower = x.assign(**{name: (x[name] - step).clip(x[name].min())})
        assert np.min(model.predict(x) - model.predict(lower)) > -1e-4


def test_no_term_holds_a_forbidden_pair():
    x, _, y = four_kinds()
    model = fit(kxnn.HybridNet(forbidden_pairs=[("d", "f"), ("g", "h")]), x, y)
    assert not any({"d", "f"} <= {*each} or {"g", "h"} <= {*each} for _, each in kinds(model))


def test_a_copied_column_and_an_idle_forbidden_pair_change_nothing():
    x, _, y = four_kinds()
    model = fit(kxnn.HybridNet(forbidden_pairs=[("a", "g")]), x.assign(j=x.d), y)
    assert {
        (kind, "".join(sorted(each.replace("j", "d")))) for kind, each in kinds(model)
    } == TRUE_TERMS


@pytest.mark.parametrize(("option", "kind"), [("triples", "triple"), ("n_ridges", "ridge")])
def test_a_kind_can_be_left_out(option, kind):
    x, _, y = four_kinds()
    found = set(fit(kxnn.HybridNet(**{option: 0}), x, y).terms().kind)
    assert kind not in found
    assert found & {"triple", "ridge"}


def test_a_stream_gives_the_same_terms():
    x, _, y = four_kinds(9000)
    parts = (x.assign(y=y)[start : start + 1000] for start in range(0, len(x), 1000))
    assert kinds(fit(kxnn.HybridNet(), parts, "y", rows_in_memory=3000)) == TRUE_TERMS


def test_reasons_tables_and_the_report_have_every_kind(hybrid, tmp_path):
    x, _, y = four_kinds(300, seed=1)
    hybrid.save(tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    reasons = model.reason_codes(x, top=1)
    assert set(reasons.reason_1.cat.categories) == {*"abcdef", "ridge 1 (g, h, i)"}
    assert_allclose(reasons.total, model.explain(x).iloc[:, 1:].sum(axis=1), atol=1e-6)
    tables = model.rating_tables(x)
    assert len(tables["d & e & f"]) == 8**3
    assert tables.gap.rms["d & e & f"] < 0.2
    kxnn.report(model, x, y, tmp_path / "report.html")
    assert "× (g − " in (tmp_path / "report.html").read_text(encoding="utf-8")
