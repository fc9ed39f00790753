"""The report."""

import os
import re
import shutil
import subprocess
import warnings

import numpy as np
import pandas as pd
import pytest
from conftest import fit

import kxnn

MARKUP = "<script>document.title='hit'</script><b id=x>$\\frac{$"


@pytest.mark.parametrize("target", ["counts", "classes", "tasks"])
def test_report_for_each_kind_of_target(target, kind, houses, prices, tmp_path):
    y = {
        "counts": np.abs(prices) // 100,
        "classes": pd.qcut(prices, 3, labels=list("abc")),
        "tasks": pd.DataFrame({"a": prices, "b": np.where(houses.garden, -prices, np.nan)}),
    }[target]
    houses = houses[["area", "garden"]]
    model = fit(kind(family="poisson" if target == "counts" else "auto"), houses, y)
    kxnn.report(model, houses, y, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert {"counts": "deviance", "classes": "Gini", "tasks": "RMSE"}[target] in page
    assert page.count('alt="Effects') == model.target.outputs


def test_report_in_a_browser(houses, sold, tmp_path):
    from sklearn.metrics import roc_auc_score

    houses = houses.rename(columns={"area": MARKUP}).replace("north", MARKUP)
    model = fit(kxnn.GAMINet(monotone={MARKUP: "increasing"}, positive_class="yes"), houses, sold)
    kxnn.report(model, houses, sold, tmp_path / "r.html", scored="training rows")
    page = (tmp_path / "r.html").read_text()
    assert f"{roc_auc_score(sold, model.predict(houses)):.4g}" in page
    assert "On 900 training rows" in page
    assert "Example rows" not in page
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}
    kxnn.report(model, houses, sold, tmp_path / "rows.html", example_rows=2)
    assert (tmp_path / "rows.html").read_text().count("One row's") == 2

    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None and "CI" not in os.environ:
        pytest.skip("needs Chromium")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += [
        "--disable-background-networking",
        "--disable-component-update",
        f"--user-data-dir={tmp_path}",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, "--dump-dom", (tmp_path / "r.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "η is increasing in &lt;script&gt;document.title='hit'&lt;/script&gt;" in dom
    assert "<script" not in dom
    assert "<b id" not in dom


def test_terms_that_cancel_are_named(tmp_path):
    start, length, other = np.random.default_rng(0).normal(size=(3, 2000))
    frame = pd.DataFrame({"start": 9 * start, "end": 9 * start + length, "other": other})
    y = length + other + np.random.default_rng(1).normal(0, 0.1, 2000)
    with pytest.warns(kxnn.CancellingTermsWarning, match="'(start|end)', '(start|end)' largely"):
        model = fit(kxnn.GAMNet(), frame, y)
    kxnn.report(model, frame, y, tmp_path / "r.html")
    assert "largely cancel" in (tmp_path / "r.html").read_text(encoding="utf-8")
    with warnings.catch_warnings(action="error"):
        fit(kxnn.GAMNet(), frame.assign(end=length), y)
