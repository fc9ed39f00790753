"""`kxnn fit` and `kxnn predict`."""

import io
import os
import re
import subprocess
import sys
import tempfile

import keras
import pandas as pd
import pytest
from conftest import command, fit, make_houses
from numpy.testing import assert_allclose

import kxnn_launcher
from kxnn.models import MODELS


@pytest.fixture(scope="module")
def table():
    frame, _, prices = make_houses(400)
    codes = frame.district.map({"north": "007", "south": "010", "old town": "120"})
    frame = frame.round(3).assign(Price=prices.round(2) + 80 * (frame.index % 2), district=codes)
    return frame.assign(**{"=côté": ["é", "b"] * 200})


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    table.to_csv(folder / "t.csv", index=False)
    assert command("fit", folder / "t.csv", "--target", "price", "--out", folder / "m") == 0
    return folder


@pytest.fixture
def expected(folder, table):
    return keras.saving.load_model(folder / "m/model.keras").predict(table)


def output(capsys):
    return pd.read_csv(io.StringIO(capsys.readouterr().out))


def test_the_command_is_quiet_and_right(folder, expected):
    words = [sys.executable, "-m", "kxnn_launcher", "predict", folder / "m", folder / "t.csv"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    assert_allclose(pd.read_csv(io.StringIO(done.stdout)).prediction, expected)
    assert (folder / "m/serving/1/saved_model.pb").exists()
    assert "80 held-out rows" in (folder / "m/report.html").read_text()
    assert list((folder / "m/logs").glob("*/train/events*"))
    assert "effect" in pd.read_csv(next((folder / "m/tables").glob("01_*.csv")))


def test_the_launcher_lists_every_model_without_tensorflow():
    assert set(kxnn_launcher.MODELS) >= set(MODELS)
    code = "import sys, kxnn_launcher as k; k.make_parser(); assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_explain_adds_up_and_writes_no_formula(folder, capsys):
    assert command("predict", folder / "m", folder / "t.csv", "--explain") == 0
    result = output(capsys)
    assert "'=côté" in result.columns
    assert_allclose(result.iloc[:, 1:].sum(axis=1), result.prediction)


FORMS = {
    "semicolons": (lambda t: t.to_csv(index=False, sep=";").encode(), []),
    "tabs": (lambda t: t.to_csv(index=False, sep="\t", na_rep="n/a").encode(), []),
    "excel": (
        lambda t: t.to_csv(index=False, lineterminator="\r\n", quoting=1).encode("utf-8-sig"),
        [],
    ),
    "spaces": (
        lambda t: t.to_csv(index=False).replace(",", " , ").replace("\n", "\n\n").encode(),
        [],
    ),
    "upper case": (lambda t: t.to_csv(index=False).upper().encode(), []),
    "title": (lambda t: f"Houses\n\n{t.to_csv(index=False)}".encode(), ["--skip-rows", "2"]),
    "decimals": (
        lambda t: t.to_csv(index=False, sep=";", decimal=",").encode(),
        ["--decimal", ","],
    ),
    "cp1252": (lambda t: t.to_csv(index=False).encode("cp1252"), ["--encoding", "cp1252"]),
    "utf-16": (lambda t: t.to_csv(index=False).encode("utf-16"), ["--encoding", "utf-16"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_is_read_right_or_refused_with_the_option(
    form, table, folder, expected, tmp_path, capsys
):
    write, options = FORMS[form]
    (tmp_path / "t.csv").write_bytes(write(table))
    if options:
        assert command("predict", folder / "m", tmp_path / "t.csv") == 1
        assert options[0] in capsys.readouterr().err
    assert command("predict", folder / "m", tmp_path / "t.csv", *options) == 0
    assert_allclose(output(capsys).prediction, expected)


def test_parquet(table, expected, tmp_path, capsys):
    table.to_parquet(tmp_path / "t.parquet")
    assert (
        command("fit", tmp_path / "t.parquet", "--target", "Price", "--out", tmp_path, "--quiet")
        == 0
    )
    assert "held-out rows" in capsys.readouterr().out
    assert command("predict", tmp_path, tmp_path / "t.parquet") == 0
    assert_allclose(output(capsys).prediction, expected)


def test_a_spreadsheet_error_is_named_with_its_row(table, tmp_path, capsys):
    table.assign(age=["#DIV/0!", *table.age[1:]])[["age", "Price"]].to_csv(
        tmp_path / "t.csv", index=False
    )
    assert command("fit", tmp_path / "t.csv", "--target", "Price", "--out", tmp_path / "m") == 1
    assert "'age' should hold a number, but row 2 has '#DIV/0!'" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::kxnn.OutOfRangeWarning")
def test_unlabelled_rows_are_counted_or_dropped(table, tmp_path, capsys):
    table.assign(Price=table.Price.mask(table.index < 5)).to_csv(tmp_path / "t.csv")
    words = ["fit", tmp_path / "t.csv", "--target", "Price", "--out", tmp_path, "--quiet"]
    assert command(*words) == 1
    assert "row 2 has no value, nor do 4 more" in capsys.readouterr().err
    assert command(*words, "--drop-unlabelled") == 0
    printed = capsys.readouterr()
    assert "held-out rows" in printed.out
    assert printed.err.count("has no name") == 1


def test_an_old_model_is_safe(folder, capsys):
    before = (folder / "m/model.keras").read_bytes()
    words = ["fit", folder / "t.csv", "--out", folder / "m", "--target"]
    assert command(*words, "Price") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert command(*words, "income", "--overwrite") == 1
    assert (folder / "m/model.keras").read_bytes() == before


def test_a_damaged_model_is_named(folder, tmp_path, capsys):
    (tmp_path / "model.keras").write_bytes((folder / "m/model.keras").read_bytes()[:5000])
    assert command("predict", tmp_path, folder / "t.csv") == 1
    assert "is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["gaminet", "exnn", "ebm"])
def test_weights_exposure_and_offset(name, table, tmp_path, capsys):
    table = (
        table[["area", "Price"]]
        .abs()
        .assign(years=1 + table.age, w=2 + table.garden, shift=table.noise / 9)
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    roles = ["--exposure", "years", "--weight", "w", "--offset", "shift", "--family", "poisson"]
    assert (
        command(
            "fit",
            tmp_path / "t.csv",
            "--target",
            "Price",
            "--out",
            tmp_path,
            "--model",
            name,
            *roles,
        )
        == 0
    )
    capsys.readouterr()
    means = []
    for factor in (1, 2):
        table.assign(years=factor * table.years).drop(columns="w").to_csv(
            tmp_path / "u.csv", index=False
        )
        assert command("predict", tmp_path, tmp_path / "u.csv") == 0
        means.append(output(capsys).prediction)
    assert_allclose(means[1], 2 * means[0])


@pytest.mark.filterwarnings("ignore::kxnn.OutOfRangeWarning")
def test_shapes_codes_and_classes(table, tmp_path, capsys):
    table.to_csv(tmp_path / "t.csv", index=False)
    words = [
        "fit",
        tmp_path / "t.csv",
        "--out",
        tmp_path,
        "--overwrite",
        "--special-values",
        "age=0,1",
    ]
    assert command(*words, "--target", "Price", "--monotone", "AREA=decreasing") == 0
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert model.effect("area").effect.diff().max() < 1e-3
    assert model.encoder.schema.columns[1].codes == (0, 1)
    assert command(*words, "--target", "district", "--class-weight", "007=2") == 0
    capsys.readouterr()
    assert command("predict", tmp_path, tmp_path / "t.csv", "--explain") == 0
    result = output(capsys)
    assert result.columns[:2].tolist() == ["prediction", "P(district = 007)"]
    assert len(result) == len(table)


def test_folders_named_like_partitions_add_no_column(
    table, folder, expected, tmp_path, monkeypatch, capsys
):
    (place := tmp_path / "year=2024").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(place))
    table.to_parquet(place / "t.parquet")
    for path in (place / "t.parquet", folder / "t.csv"):
        words = ["--target", "Price", "--out", tmp_path / "m", "--overwrite", "--model", "gamnet"]
        assert command("fit", path, *words) == 0
        assert "year" not in capsys.readouterr().out.replace(str(tmp_path), "")


def test_a_missing_column_and_lines_of_separators(table, folder, expected, tmp_path, capsys):
    table.drop(columns="district").to_csv(tmp_path / "t.csv", index=False)
    assert command("predict", folder / "m", tmp_path / "t.csv") == 1
    assert re.search("The model needs.*'district'", capsys.readouterr().err)
    lines, empty = table.to_csv(index=False).splitlines(), ", " * (table.shape[1] - 1)
    (tmp_path / "t.csv").write_text(
        "\n".join([*lines[:9], empty, *lines[9:], empty, ",,"]), "utf-8"
    )
    assert command("predict", folder / "m", tmp_path / "t.csv") == 0
    assert_allclose(output(capsys).prediction, expected)


def test_output_is_utf8_whatever_the_console(table, tmp_path, monkeypatch):
    table = table[["area"]].assign(city=pd.qcut(table.Price, 3, labels=["Łódź", "Ustí", "Győr"]))
    model = fit(MODELS["gamnet"](), table, "city")
    model.save(tmp_path / "model.keras")
    table.to_csv(tmp_path / "t.csv", index=False)
    words = [sys.executable, "-m", "kxnn_launcher", "predict", tmp_path, tmp_path / "t.csv"]
    done = subprocess.run(
        words, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert "Łódź" in done.stdout.decode()

    bound = fit(MODELS["gamnet"](monotone={"ł": 1}), {"ł": table.area}, table.city.cat.codes == 2)
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    model.summary()
    print(bound.verify(), bound.rating_tables(), flush=True)
    assert b"eta is increasing" in console.buffer.getvalue()
