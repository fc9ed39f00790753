"""Rebuilds the example models: `python saved_models/build.py`.

Files of released formats are kept as fixtures in `tests/models/`, and must go on loading.
"""

import json
from pathlib import Path

import kxnn
from kxnn.models import MODELS

HERE = Path(__file__).parent
SURFACES = (
    "gaminet_simulation(3000, features=8)",
    kxnn.datasets.gaminet_simulation(3000, features=8),
)
RIDGES = "exnn_simulation(3000)", kxnn.datasets.exnn_simulation(3000)
RECIPES = {
    "gaminet": (SURFACES, {"interactions": 3, "monotone": {"x2": "decreasing"}}),
    "hybridnet": (RIDGES, {}),
    "gamnet": (SURFACES, {}),
    "nam": (SURFACES, {}),
    "xnn": (RIDGES, {}),
    "exnn": (RIDGES, {}),
}


def build(name: str) -> None:
    (source, data), options = RECIPES[name]
    model, folder = MODELS[name](**options), HERE / name
    model.fit(data.frame, data.y, verbose=0)
    model.save(folder / "model.keras")
    model.export(folder / "1")

    rows = data.frame[:3].round(2)
    request = {"signature_name": "serving_default", "instances": rows.to_dict("records")}
    (folder / "request.json").write_text(json.dumps(request) + "\n")
    answers = [{"prediction": each, "unseen": 0} for each in model.predict(rows).tolist()]
    (folder / "response.json").write_text(json.dumps({"predictions": answers}) + "\n")
    summary = []
    model.summary(summary.append)
    arguments = ", ".join(f"{key}={value!r}" for key, value in options.items())
    (folder / "README.md").write_text(
        f"# {type(model).__name__} example\n\n"
        f"`kxnn.{type(model).__name__}({arguments})`, fitted to `kxnn.datasets.{source}`. "
        "The data are simulated, so the model is only for trying out loading and serving. "
        "`request.json` is a REST request, and `response.json` is `predict`'s answer.\n\n"
        f"```text\n{summary[0]}\n```\n"
    )


if __name__ == "__main__":
    for name in MODELS:
        build(name)
    entries = "".join(
        f'  config {{ name: "{name}" base_path: "/models/{name}" model_platform: "tensorflow" }}\n'
        for name in MODELS
    )
    (HERE / "models.config").write_text(f"model_config_list {{\n{entries}}}\n")
