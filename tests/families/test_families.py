"""Families, weights, exposure and distributions, checked against statsmodels."""

import keras
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import tensorflow as tf
from conftest import MODELS, fit, serve
from extensions.probit import Probit
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr, softmax

import kxnn

ROWS = 3000
OWN = {"probit": Probit()}
GLMS = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "probit": sm.families.Binomial(sm.families.links.Probit()),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.5),
    "negative_binomial": sm.families.NegativeBinomial(alpha=0.5),
}


def linear(family, exposure=1.0):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(
        {"a": rng.uniform(-1, 1, ROWS), "b": rng.uniform(-1, 1, ROWS), "c": rng.random(ROWS) < 0.5}
    )
    eta = (0.3 + 0.8 * x.a - 0.6 * x.b + 0.5 * x.c).to_numpy()
    mean = np.exp(eta) * exposure
    draws = {
        "gaussian": lambda: eta + rng.normal(0, 0.7, ROWS),
        "binomial": lambda: 1.0 * (rng.random(ROWS) < expit(2 * eta)),
        "probit": lambda: 1.0 * (rng.normal(size=ROWS) < eta),
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(4, mean / 4),
        "tweedie": lambda: rng.gamma(rng.poisson(2 * mean**0.5), mean**0.5 / 2),
        "negative_binomial": lambda: rng.poisson(rng.gamma(2, mean / 2)),
    }
    return x, draws[family]()


@pytest.mark.parametrize("family", GLMS)
def test_agrees_with_the_glm_on_linear_truth(family, kind):
    x, y = linear(family)
    model = fit(kind(family=OWN.get(family, family)), x, y)
    glm = sm.GLM(y, sm.add_constant(x.astype(float)), GLMS[family]).fit()
    eta = glm.predict(which="linear")
    assert np.std(model.eta(x)[:, 0] - eta) < 0.1 * eta.std()
    assert_allclose(model.predict(x).sum(), y.sum(), rtol=1e-5)
    if model.target.family.loss_name != "log loss":
        assert model.evaluate(x, y) == pytest.approx(
            GLMS[family].deviance(y, model.predict(x)) / ROWS, 1e-5
        )


@pytest.mark.parametrize("family", GLMS)
def test_backpropagation_alone_fits_each_family(family):
    x, y = linear(family)
    losses = [
        fit(kxnn.GAMNet(family=OWN.get(family, family), init=init), x, y, epochs=40).evaluate(x, y)
        for init in ("newton", "random")
    ]
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


@pytest.mark.parametrize("family", [name for name in GLMS if name not in ("tweedie", "probit")])
def test_distribution_has_the_fitted_mean_and_spread(family, tmp_path):
    x, y = linear(family)
    fit(kxnn.GAMNet(family=family), x, y).save(tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    distribution = model.predict_distribution(x)
    assert_allclose(distribution.mean(), model.predict(x))
    assert np.mean((y - distribution.mean()) ** 2 / distribution.variance()) == pytest.approx(
        1, abs=0.1
    )
    assert np.isfinite(distribution.log_prob(y)).all()
    if family == "negative_binomial":
        assert model.target.family.alpha == pytest.approx(0.5, abs=0.08)
        assert model.evaluate(x, y) == pytest.approx(-np.mean(distribution.log_prob(y)), 1e-5)


def test_tweedie_has_no_distribution():
    x, y = linear("tweedie")
    with pytest.raises(NotImplementedError, match="no tweedie distribution"):
        fit(kxnn.GAMNet(family=kxnn.families.Tweedie(1.3)), x, y).predict_distribution(x)


@pytest.mark.parametrize("family", ["gamma", "tweedie"])
@pytest.mark.parametrize("scale", [1e9, 1e-9])
def test_the_unit_of_an_amount_changes_nothing(family, scale):
    x, y = linear(family)
    plain, scaled = (
        fit(kxnn.GAMINet(family=family), x, y * each).predict(x) for each in (1, scale)
    )
    assert_allclose(scaled / scale, plain, rtol=2e-3)


@pytest.mark.parametrize(("family", "value"), [("poisson", -1), ("gamma", 0), ("binomial", 0.5)])
def test_values_outside_the_support(family, value):
    with pytest.raises(ValueError, match=family):
        fit(kxnn.GAMNet(family=family), np.eye(3), [1, 2, value])


def test_exposure_offset_and_weights_together(kind, tmp_path):
    rng = np.random.default_rng(1)
    years, offset, weights = (
        rng.uniform(0.1, 3, ROWS),
        rng.normal(0, 0.3, ROWS),
        rng.uniform(1, 3, ROWS),
    )
    x, y = linear("poisson", years * np.exp(offset))
    table = x.assign(years=years)
    model = fit(
        kind(family="poisson"),
        table,
        y,
        exposure="years",
        offset=offset,
        sample_weight=weights,
    )
    mean = model.predict(table, offset=offset)
    glm = sm.GLM(
        y, sm.add_constant(x.astype(float)), GLMS["poisson"], offset, years, var_weights=weights
    ).fit()
    assert np.std(np.log(mean / glm.fittedvalues)) < 0.04
    assert_allclose(weights @ mean, weights @ y, rtol=1e-5)
    assert_allclose(model.predict(x, exposure=2 * years, offset=offset), 2 * mean)
    assert_allclose(np.exp(model.explain(table, offset=offset).sum(axis=1)), mean)
    with pytest.raises(ValueError, match="exposure"):
        model.predict(x, offset=offset)
    model.export(tmp_path / "1")
    signature = tf.saved_model.load(tmp_path / "1").signatures["serving_default"]
    assert_allclose(serve(signature, table.assign(offset=offset))["prediction"], mean, rtol=1e-6)


def test_class_weights_are_sample_weights(houses, sold):
    expected = fit(
        kxnn.GAMNet(), houses, sold, sample_weight=np.where(sold == "yes", 3, 1)
    ).predict(houses)
    for weights in [{"yes": 3}, {0: 1, 1: 3}]:
        assert_allclose(
            fit(kxnn.GAMNet(), houses, sold, class_weight=weights).predict(houses),
            expected,
            atol=1e-4,
        )


def test_cells_that_sum_up_many_policies_keep_their_small_effects():
    rng = np.random.default_rng(0)
    x, policies = (
        pd.DataFrame(rng.uniform(-1, 1, (500, 2)), columns=["a", "b"]),
        rng.integers(1000, 3000, 500),
    )
    rate = 0.1 * np.exp(0.5 * x.a + 0.05 * x.b)
    y = rng.poisson(rate * policies) / policies
    model = fit(kxnn.GAMNet(family="poisson"), x, y, sample_weight=policies)
    assert np.std(np.log(model.predict(x) / rate)) < 0.012


@pytest.fixture
def grades():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.uniform(-1, 1, (ROWS, 3)), columns=list("abc"))
    truth = softmax(np.column_stack([2 * x.a, 1.5 * x.b + 3 * x.a * x.c, 0 * x.a]), axis=1)
    return (
        x,
        np.array(list("xyz"))[(rng.random((ROWS, 1)) > truth.cumsum(axis=1)).sum(axis=1)],
        truth,
    )


@pytest.mark.parametrize(
    ("name", "init"),
    [*((name, "newton") for name in MODELS), ("gaminet", "random"), ("nam", "random")],
)
def test_multinomial(name, init, grades, tmp_path):
    x, y, truth = grades
    fit(MODELS[name](init=init), x, y, epochs=60).save(tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    probability = model.predict(x)
    assert np.abs(probability - truth).mean() < (0.045 if name == "gaminet" else 0.115)
    assert_allclose(probability.mean(axis=0), pd.get_dummies(y).mean(), rtol=1e-4)
    assert_allclose(softmax(model.explain(x).sum(axis=1).unstack(), axis=1), probability)
    assert_allclose(model.predict_distribution(x).probs_parameter(), probability)
    assert set(model.effect(model.terms().term[0]).output) == set("xyz")
    model.export(tmp_path / "1")
    served = serve(tf.saved_model.load(tmp_path / "1").signatures["explain"], x)
    assert_allclose(served["prediction"], probability, atol=1e-6)


def test_multinomial_agrees_with_the_glm(grades):
    x, y, _ = grades
    glm = sm.MNLogit(y, sm.add_constant(x[["a"]])).fit(disp=False)
    assert np.abs(fit(kxnn.GAMNet(), x[["a"]], y).predict(x) - glm.predict()).mean() < 0.02


def test_too_many_classes():
    with pytest.raises(ValueError, match="200 classes"):
        fit(kxnn.GAMNet(), np.zeros((200, 1)), [f"c{i}" for i in range(200)])


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie", "negative_binomial"])
def test_means_far_apart_under_a_log_link(family, kind):
    rng = np.random.default_rng(0)
    group, x = np.repeat(list("abc"), 100), rng.uniform(size=(1500, 1))
    y = rng.poisson(np.repeat([1.5, 20, 20_000], 100)) + 0.5
    model = fit(kind(family=family), {"group": group}, y)
    assert_allclose(model.predict({"group": list("abc")}), y.reshape(3, -1).mean(1), rtol=0.02)
    mean = np.exp(12 * x[:, 0])
    y = rng.gamma(20, mean / 20) if family == "gamma" else rng.poisson(mean)
    assert np.std(np.log(fit(kind(family=family), x, y).predict(x) / mean)) < 0.04


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_quantiles_of_counts(family):
    x, y = linear(family)
    distribution = fit(kxnn.GAMNet(family=family), x, y).predict_distribution(x)
    upper = distribution.quantile(0.9)
    assert np.all(distribution.cdf(upper) >= 0.9)
    assert np.all(distribution.cdf(upper - 1) < 0.9)


@pytest.mark.parametrize("labels", [[3, 5, 10], ["1", "2", "b"], ["1", "2"], [False, True]])
def test_classes_give_the_order_of_the_outputs(labels, houses, prices):
    y = np.array(labels, object)[pd.qcut(prices, len(labels), labels=False)]
    model = fit(kxnn.GAMNet(family="multinomial"), houses, y)
    assert list(map(repr, model.classes)) == list(map(repr, labels))
    likelihoods = model.predict_distribution(houses).log_prob([model.classes.index(v) for v in y])
    assert -np.mean(likelihoods) == pytest.approx(model.evaluate(houses, y), 1e-5)


def test_arguments_with_an_obvious_meaning(houses, prices, sold):
    def same(first, second, **shifts):
        assert_allclose(first.predict(houses, **shifts), second.predict(houses, **shifts), 1e-5)

    shares = {label: 1 / np.mean(sold == label) for label in set(sold)}
    same(*(fit(kxnn.GAMNet(), houses, sold, class_weight=each) for each in ("balanced", shares)))
    houses.loc[:99, "age"], houses.loc[50:149, "area"] = -7, -8
    by_column = {"age": [-7], "area": [-8]}
    same(*(fit(kxnn.GAMNet(special_values=each), houses, prices) for each in ([-7, -8], by_column)))
    counts, exposures = np.abs(prices) // 100, (2.0, np.full(len(prices), 2))
    same(
        *(fit(kxnn.GAMNet(family="poisson"), houses, counts, exposure=e) for e in exposures),
        exposure=1.0,
    )
    assert [kxnn.GAMINet(heredity=each).heredity for each in (True, False)] == ["weak", "none"]


@pytest.mark.parametrize(
    "family",
    [
        Probit(),
        *map(
            kxnn.families.get,
            [
                "gaussian",
                "binomial",
                "gamma",
                "tweedie",
                "poisson",
                "negative_binomial",
                "log_gaussian",
            ],
        ),
    ],
    ids=lambda f: f.name,
)
def test_derivatives_are_those_of_the_loss(family):
    y, eta = np.array([[0.2], [0.9]]), np.array([[0.4], [-0.7]])

    def score(y, at):
        return (
            -family.nats_per_loss
            * np.asarray(family.loss(y, at + 1e-4) - family.loss(y, at - 1e-4))
            / 2e-4
        )

    mean = np.asarray(family.mean(eta))
    information = (score(mean, eta - 1e-3) - score(mean, eta + 1e-3)) / 2e-3
    assert_allclose(family.derivatives(y, eta), [score(y, eta), information], rtol=1e-4)


def test_a_changed_link_inherits_nothing_of_the_old_one():
    class Changed(kxnn.families.Binomial):
        link, mean, loss = Probit.link, Probit.mean, Probit.loss

    y, eta = np.array([[0.0], [1.0]]), np.array([[0.4], [-0.7]])
    assert_allclose(Changed().derivatives(y, eta), Probit().derivatives(y, eta))
    assert not Changed().table_scales(eta)


def test_a_family_of_the_user_s_own_keeps_the_promises(name, houses, sold, tmp_path):
    fit(MODELS[name](family=Probit(), positive_class="yes"), houses, sold).save(
        tmp_path / "m.keras"
    )
    model = keras.saving.load_model(tmp_path / "m.keras")
    probability = model.predict(houses)
    assert np.mean((probability > 0.5) == (sold == "yes")) > 0.8
    assert probability.mean() == pytest.approx(np.mean(sold == "yes"), 1e-5)
    assert_allclose(ndtr(model.explain(houses).sum(axis=1)), probability)
    assert model.effect("district").eval("lower < effect < upper").all()
    assert model.reason_codes(houses).attrs["scale"] == "probit of target = yes"
    assert model.rating_tables().base.index.tolist() == ["effect"]
    if name == "gaminet":
        model.export(tmp_path / "1")
        served = serve(tf.saved_model.load(tmp_path / "1").signatures["serving_default"], houses)
        assert_allclose(served["prediction"], probability, atol=1e-6)
        kxnn.report(model, houses, sold, tmp_path / "r.html")
        assert "AUC" in (tmp_path / "r.html").read_text("utf-8")
