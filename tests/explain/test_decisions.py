"""Reason codes and rating tables."""

import numpy as np
import pandas as pd
import pytest
from conftest import MODELS, fit, fitted
from numpy.testing import assert_allclose

import kxnn


def test_reasons_add_up_to_the_gap_in_eta(model, houses):
    group, eta = houses.query("district == 'north'"), model.predict(houses)
    codes = model.reason_codes(houses, top=2, reference=group, adverse="lower")
    assert_allclose(codes.total, eta - model.predict(group).mean(), atol=1e-6)
    assert_allclose(codes[["amount_1", "amount_2", "rest"]].sum(axis=1), codes.total, atol=1e-9)
    assert ((codes.amount_1 <= codes.amount_2) & (codes.amount_2 <= 0)).all()
    assert codes.reason_2.isna().equals(codes.amount_2 == 0)
    assert_allclose(model.reason_codes(houses, 20).total, eta - eta.mean(), atol=1e-2)


def test_a_pair_gives_half_to_each_feature(houses):
    model = fitted("gaminet")
    parts, codes = model.explain(houses), model.reason_codes(houses, 1).query("reason_1 == 'area'")
    expected = parts.area + parts.filter(regex="area & | & area").sum(axis=1) / 2
    assert_allclose(codes.amount_1, expected[codes.index])
    assert codes.value_1.tolist() == houses.area[codes.index].tolist()


def test_ridge_models_name_ridges(houses):
    assert fitted("exnn").reason_codes(houses).reason_1.str.match(r"ridge \d \(.*area").any()


def test_reasons_need_a_stated_adverse_class(houses, sold):
    with pytest.raises(ValueError, match="positive_class"):
        fit(kxnn.GAMNet(), houses, sold).reason_codes(houses)
    several = fit(kxnn.GAMNet(), houses, "district")
    with pytest.raises(ValueError, match="Name the adverse output"):
        several.reason_codes(houses)
    assert len(several.reason_codes(houses, output="south")) == len(houses)


def score_from_tables(rating, frame, column):
    """What a person with the tables alone would do."""
    total = np.full(len(frame), rating.base[column])
    for term, table in rating.items():
        formula, plain = (
            rating.indices[rating.indices.ridge == term],
            frame.replace({"age": {-7: np.nan}}),
        )
        index = sum(
            (f.weight * (plain[f.feature].clip(f.low, f.high) - f.mean)).fillna(0)
            for f in formula.itertuples()
        )
        rows, matches = frame.assign(index=index), np.ones((len(frame), len(table)), bool)
        for name in table.columns.intersection(rows.columns):
            cells = rows[name].to_numpy()[:, None]
            if f"{name} from" in table:
                low, high = table[f"{name} from"].to_numpy(), table[f"{name} to"].to_numpy()
                is_code = (cells == low[low == high]).any(axis=1, keepdims=True)
                in_band = (low <= cells) & (cells < high) & ~is_code
                matches &= (
                    in_band | ((low == high) & (cells == low)) | (np.isnan(cells) & np.isnan(low))
                )
            else:
                matches &= cells.astype(str) == table[name].to_numpy(str)
        assert (matches.sum(axis=1) == 1).all()
        total += matches @ table[column].to_numpy()
    return total


def test_rows_scored_from_the_tables_alone(name, houses, sold):
    houses.loc[:80, "age"] = -7
    model = fit(MODELS[name](special_values={"age": [-7]}), houses, sold)
    rating, eta = model.rating_tables(houses), model.eta(houses)[:, 0]
    scored = score_from_tables(rating, houses, "effect")
    assert np.std(scored - eta) < 0.1 * eta.std()
    assert np.sqrt(np.mean((scored - eta) ** 2)) == pytest.approx(
        rating.gap.rms["(all terms)"], rel=0.02
    )
    assert_allclose(
        score_from_tables(rating, houses, "points"), 600 + 20 * np.log2(np.exp(-scored) / 50)
    )
    assert (model.rating_tables(bands=3).gap.rms >= model.rating_tables().gap.rms - 1e-9).all()


def test_relativities_and_dates(houses, prices):
    houses["age"] = pd.Timestamp("2020") + pd.to_timedelta(houses.age, "D")
    table = fit(kxnn.GAMINet(family="gamma"), houses, np.exp(prices / 200)).rating_tables(bands=5)[
        "age"
    ]
    assert len(table) == 5
    assert_allclose(table.relativity, np.exp(table.effect))
    assert table["age from"].dropna().between(houses.age.min(), houses.age.max()).all()


def test_close_cuts_get_distinct_labels_and_rare_levels_are_counted():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(
        {"lat": rng.uniform(40.70, 40.72, 900), "code": rng.zipf(1.3, 900).astype(str)}
    )
    rating = fit(
        kxnn.GAMNet(), x, 500 * x.lat + (x.code == "1") + rng.normal(0, 0.2, 900)
    ).rating_tables()
    assert rating["lat"].lat.is_unique
    assert rating.pooled.column.tolist() == ["code"]
    assert len(rating["code"]) - 1 + rating.pooled["count"].item() == x.code.nunique()
