"""Which terms GAMI-Net and GAM-Net keep, and their form."""

import numpy as np
import pandas as pd
import pytest
from conftest import MODELS, fit, fitted
from numpy.testing import assert_allclose

import kxnn


def pairs_of(model):
    return set(model.terms().query("kind == 'pair'").features)


@pytest.fixture
def products():
    """Pairs with two, one and no parents that have a main effect."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.uniform(-1, 1, (3000, 12)), columns=list("abcdefghijkl"))
    return x, x.a + x.b + x.a * x.b + x.a * x.c + x.d * x.e + rng.normal(0, 0.3, len(x))


def test_recovers_the_simulation():
    data = kxnn.datasets.gaminet_simulation(features=30, seed=11)
    model = fit(kxnn.GAMINet(), data.frame, data.y)
    assert set(model.terms().term) == {"x1", "x2", "x3", "x4", "x5", "x6", "x3 & x4", "x5 & x6"}
    test = kxnn.datasets.gaminet_simulation(features=30, seed=12).frame
    assert np.mean((model.predict(test) - data.truth(test)) ** 2) < 0.055


@pytest.mark.parametrize("name", ["gaminet", "gamnet", "xnn", "exnn"])
def test_noise_keeps_no_term(name, tmp_path):
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(1000, 10)), rng.normal(size=1000)
    model = fit(MODELS[name](), x, y)
    assert model.terms().empty
    assert_allclose(model.predict(x), y.mean(), atol=1e-6)
    assert model.explain(x).columns.tolist() == ["intercept"]
    assert not model.effect("x1").effect.any()
    model.export(tmp_path / "1")


@pytest.mark.parametrize(
    ("heredity", "expected"),
    [("strong", ["ab"]), ("weak", ["ab", "ac"]), ("none", ["ab", "ac", "de"])],
)
def test_heredity(heredity, expected, products):
    assert pairs_of(fit(kxnn.GAMINet(heredity=heredity), *products)) == set(map(tuple, expected))


@pytest.mark.parametrize("init", ["newton", "random"])
def test_forced_and_forbidden_pairs(init, products):
    model = kxnn.GAMINet(forced_pairs=[("l", "k")], forbidden_pairs=[("b", "a")], init=init)
    found = pairs_of(fit(model, *products, epochs=45))
    assert {("k", "l"), ("a", "c")} <= found
    assert ("a", "b") not in found


def test_interactions_caps_the_pairs(products):
    assert len(pairs_of(fit(kxnn.GAMINet(interactions=1), *products))) == 1
    assert not pairs_of(fit(kxnn.GAMINet(interactions=0), *products))


def test_duplicated_columns_do_not_prune_each_other():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 12))
    x[:, 1:8] = x[:, :1]
    model = fit(kxnn.GAMNet(), x, 0.2 * x[:, 0] + 2 * x[:, 8] + rng.normal(size=1000))
    assert {f"x{i}" for i in range(1, 9)} & set(model.terms().term)


@pytest.mark.parametrize("init", ["newton", "random"])
def test_pairs_hold_no_main_effect(init, houses, trained):
    model = trained("gaminet", init)
    surface = model.effect(("garden", "area")).pivot(
        index="area", columns="garden", values="effect"
    )
    share = houses.garden.mean()
    assert np.ptp(surface.to_numpy()) > 50
    assert np.ptp(surface @ [1 - share, share]) < 1e-3


def test_curve_is_linear_between_its_knots(houses):
    model = fitted("gaminet")
    curve = model.effect("area")
    expected = np.interp(houses.area, curve.area, curve.effect)
    assert_allclose(model.explain(houses).area, expected, atol=1e-3)


def test_purifying_changes_no_prediction_and_revives_a_parent(products):
    model = fit(kxnn.GAMINet(), *products)
    network, rng = model.network, np.random.default_rng(0)
    tables = {term: table + rng.normal(size=table.shape) for term, table in network.read().items()}
    network.write(tables, network.intercept.numpy())
    before = model.predict(products[0])
    assert "c" not in model.terms().term.tolist()
    tables = network.read()
    network.purify(tables)
    network.write(tables, network.intercept.numpy())
    assert_allclose(model.predict(products[0]), before, atol=1e-4)
    assert "c" in model.terms().term.tolist()


def test_clarity_keeps_pairs_apart_from_their_parents(products):
    class Overlap(kxnn.callbacks.PhaseCallback):
        def on_epoch_end(self, epoch, logs):
            parts = self.model.explain(products[0])
            self.value = abs(np.mean(parts["a"] * parts.get("a & b", 0)))

    def overlap(clarity):
        model, watcher = kxnn.GAMINet(init="random", clarity=clarity, interactions=3), Overlap()
        keep = [kxnn.callbacks.EarlyStopping(restore_best_weights=False), watcher]
        model.compile("adam")  # Too slow for the main effects, so pairs are tempted to help.
        fit(model, *products, epochs=15, callbacks=keep)
        return watcher.value

    assert overlap(10) < 0.3 * overlap(0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heredity": "week"}, "Did you mean 'weak'"),
        ({"interaction": 3}, "Did you mean 'interactions'"),
        ({"family": "gausian"}, "Did you mean 'gaussian'"),
        ({"forced_pairs": ["ab"]}, "two different column names"),
        ({"forced_pairs": [("a", "b")], "forbidden_pairs": [("b", "a")]}, "both forced and"),
        ({"forced_pairs": [("Area", "age")]}, "Did you mean 'area'"),
        ({"categorical": ["agee"]}, "Did you mean 'age'"),
    ],
)
def test_bad_options(options, message, houses, prices):
    with pytest.raises(ValueError, match=message):
        fit(kxnn.GAMINet(**options), houses, prices)
