"""Nothing of the user's is lost, and nothing that was pooled is stored."""

import io
import json
import os
import stat
import zipfile

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from conftest import command, fit, fitted, serve
from numpy.testing import assert_allclose

import kxnn
from kxnn.utils.files import drafting


def test_a_second_export_replaces_only_its_own_files(houses, tmp_path):
    fitted("gamnet").export(tmp_path / "1")
    own = [tmp_path / "1" / name for name in ("notes.txt", "assets.extra/a.txt", "variables/b")]
    for path in own:
        path.write_text("mine")
    fitted("gaminet").export(tmp_path / "1")
    assert [path.read_text() for path in own] == ["mine"] * 3
    served = serve(tf.saved_model.load(tmp_path / "1").signatures["serving_default"], houses)
    assert_allclose(served["prediction"], fitted("gaminet").predict(houses))
    assert os.listdir(tmp_path) == ["1"]


def test_another_program_s_saved_model_is_not_replaced(tmp_path):
    tf.saved_model.save(tf.Module(), str(tmp_path))
    with pytest.raises(FileExistsError, match="no export of kxnn's"):
        fitted("gamnet").export(tmp_path)


def test_overwrite_replaces_old_tables_and_no_others(houses, prices, tmp_path, capsys):
    houses.assign(price=prices).to_csv(tmp_path / "t.csv", index=False)
    words = ["fit", tmp_path / "t.csv", "--target", "price", "--out", tmp_path, "--overwrite"]
    assert command(*words, "--model", "gamnet") == 0
    first = set(os.listdir(tmp_path / "tables"))
    own = [tmp_path / name for name in ("tables/01_mine.csv", "tables/a.txt", "serving/1/b.txt")]
    for path in own:
        path.write_text("mine")
    assert command(*words, "--model", "gamnet", "--drop", "area") == 0
    assert [path.read_text() for path in own] == ["mine"] * 3
    (area,) = (name for name in first if "area" in name)
    assert not (tmp_path / "tables" / area).exists()

    (tmp_path / "tables" / area).write_text("mine")
    before = (tmp_path / "model.keras").read_bytes()
    assert command(*words, "--model", "gamnet") == 1
    assert "not written by kxnn" in capsys.readouterr().err
    assert (tmp_path / "tables" / area).read_text() == "mine"
    assert (tmp_path / "model.keras").read_bytes() == before


def test_drafts_are_made_with_the_folder_s_usual_access(tmp_path):
    (tmp_path / "usual").mkdir()
    with drafting(tmp_path / "a.txt") as draft:
        draft.write_text("a")
        modes = {stat.S_IMODE(each.stat().st_mode) for each in (draft.parent, tmp_path / "usual")}
    assert len(modes) == 1


def test_urls_are_written_to(houses, prices, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    board = kxnn.callbacks.TensorBoard("ram://b/logs", panels=1)
    model = fit(kxnn.GAMNet(), houses, prices, callbacks=[board])
    for _ in range(2):
        model.save("ram://b/m.keras")
        model.export("ram://b/1")
    kxnn.report(model, houses, prices, "ram://b/r.html")
    assert_allclose(
        keras.saving.load_model("ram://b/m.keras").predict(houses), model.predict(houses)
    )
    served = serve(tf.saved_model.load("ram://b/1").signatures["serving_default"], houses)
    assert_allclose(served["prediction"], model.predict(houses))
    assert tf.io.gfile.glob("ram://b/logs/train/events*")
    assert tf.io.gfile.stat("ram://b/r.html").length > 1000

    houses.assign(price=prices).to_csv("t.csv", index=False)
    assert command("fit", "t.csv", "--target", "price", "--out", "ram://b/cli") == 0
    assert command("predict", "ram://b/cli", "t.csv") == 0
    with pytest.raises(OSError, match="nowhere"):
        model.save("nowhere://b/m.keras")
    assert os.listdir() == ["t.csv"]


@pytest.mark.parametrize("model", ["gaminet", "nam", "ebm"])
@pytest.mark.parametrize("first", [[None], ["shared@shop.example"] * 3])
def test_pooled_values_are_stored_nowhere(first, model, houses, prices, tmp_path):
    emails = [*first, *(f"secret{row}@home.example" for row in range(len(first), 300))]
    table = houses[["area"]][:300].assign(email=emails, price=prices[:300])
    table.loc[: len(first) - 1, "price"] += 200
    table.to_csv(tmp_path / "t.csv", index=False)
    words = ["--target", "price", "--out", tmp_path / "m", "--model", model, "--test-share", 0]
    assert command("fit", tmp_path / "t.csv", *words) == 0
    for path in filter(os.path.isfile, (tmp_path / "m").rglob("*")):
        parts = [path.read_bytes()]
        if path.suffix == ".keras":
            archive = zipfile.ZipFile(io.BytesIO(parts[0]))
            parts = map(archive.read, archive.namelist())
        assert not any(b"secret" in part for part in parts), path

    loaded, new = keras.saving.load_model(tmp_path / "m/model.keras"), table.assign(email="new")
    assert_allclose(loaded.predict(new)[3:], loaded.predict(table)[3:])
    signature = tf.saved_model.load(tmp_path / "m/serving/1").signatures["serving_default"]
    assert_allclose(serve(signature, new)["prediction"], loaded.predict(new), rtol=1e-6)
    assert np.isfinite(loaded.predict(new)).all()


def test_ids_with_an_order_or_a_plus_are_not_stored(houses, prices):
    emails = pd.Categorical([f"secret{row}" for row in range(400)], ordered=True)
    table = houses[:400].assign(email=emails, phone=[f"+44207{row:07}" for row in range(400)])
    config = json.dumps(fit(kxnn.GAMNet(), table, prices[:400]).get_build_config())
    assert "secret" not in config
    assert "44207000" not in config
