"""A fitted model as a SavedModel of stock operations, on raw columns."""

import json
import keyword
import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from kxnn.data.cells import level_number
from kxnn.data.target import total_offset
from kxnn.terms.fitted import Fitted
from kxnn.utils.files import Location, drafting, exists, inside
from kxnn.utils.types import Array, Tensor

MANIFEST, WARMUP = "assets.extra/kxnn.json", "assets.extra/tf_serving_warmup_requests"
WARMUP_ROWS = 8


def check_export_folder(path: Location) -> None:
    """Refuse a folder that holds anything, unless that includes an export of kxnn's."""
    if exists(path) and not exists(inside(path, MANIFEST)):
        name = os.fspath(path)
        if not tf.io.gfile.isdir(name) or tf.io.gfile.listdir(name):
            raise FileExistsError(f"{path} exists and is no export of kxnn's. Choose a new folder.")


def export_saved_model(fitted: Fitted, path: Location) -> None:
    """Write the SavedModel, in place of the files of an earlier one."""
    check_export_folder(path)
    service = Service(fitted)
    with drafting(path) as draft:
        # TensorFlow would announce the draft's path, which is gone a moment later.
        tf.get_logger().addFilter(quiet := lambda record: record.levelno > logging.INFO)
        try:
            tf.saved_model.save(service.state(), str(draft), service.signatures())
        finally:
            tf.get_logger().removeFilter(quiet)
        (draft / MANIFEST).parent.mkdir()
        (draft / MANIFEST).write_text(json.dumps(service.manifest(), indent=1), encoding="utf-8")
        _write_warmup(service, draft / WARMUP)


class Service:
    """The signatures. They take every column that the fit had, whatever was pruned."""

    def __init__(self, fitted: Fitted) -> None:
        self.scorer = fitted.scorer
        self.columns = fitted.schema.columns
        self.terms = list(fitted.named)
        self.dtypes = {
            each.name: "string" if each.served_as_text else "float64" for each in self.columns
        }
        self.shapes = {
            c.name: c.shape or () for c in fitted.schema.branches if not c.served_as_text
        }
        self.dtypes |= dict.fromkeys(self.shapes, "float32")
        self.shifts = fitted.target.shift_columns(self.dtypes)
        self.dtypes |= dict.fromkeys(self.shifts.values(), "float64")
        self.aliases = input_aliases(self.dtypes)
        numbers = (each for each in self.columns if each.kind != "levels" and not each.is_constant)
        self.numeric = [each.name for each in numbers]

    def state(self) -> tf.Module:
        """The branches' weights and vocabularies. All else is constants in the graph."""
        root, layers = tf.Module(), [term.layer for term in self.scorer.branches]
        parts = (each for layer in layers for each in layer._flatten_layers())
        root.vocabularies = [each.lookup_table for each in parts if hasattr(each, "lookup_table")]
        root.weights = [each.value for layer in layers for each in layer.variables]
        return root

    def signatures(self) -> dict[str, Callable[..., dict[str, Tensor]]]:
        def traced(function: Callable, dtypes: dict[str, str], shapes: Mapping) -> Callable:
            specs = [tf.TensorSpec([None, *shapes.get(n, ())], d, n) for n, d in dtypes.items()]
            return tf.function(function, autograph=False).get_concrete_function(*specs)

        typed = {self.aliases[name]: dtype for name, dtype in self.dtypes.items()}
        texts = {name: "string" if dtype == "float64" else dtype for name, dtype in typed.items()}
        shapes = {self.aliases[name]: shape for name, shape in self.shapes.items()}
        return {
            "serving_default": traced(self.predict, typed, shapes),
            "explain": traced(self.explain, typed, shapes),
            "from_text": traced(self.from_text, texts, shapes),
            "from_examples": traced(self.from_examples, {"examples": "string"}, {}),
        }

    def predict(self, *inputs: Tensor) -> dict[str, Tensor]:
        outputs = self.explain(*inputs)
        return {name: outputs[name] for name in ("prediction", "unseen")}

    def explain(self, *inputs: Tensor) -> dict[str, Tensor]:
        """A row that cannot be scored gets NaN, since an error would fail its whole batch."""
        scorer, cells = self.scorer, dict(zip(self.dtypes, inputs, strict=True))
        with tf.control_dependencies([_same_length(inputs)]):
            values = tf.identity(scorer.encoder.stack(cells, scorer.columns))
            shifts = {
                role: tf.cast(tf.identity(cells[n]), "float64") for role, n in self.shifts.items()
            }
            invalid = self._invalid(cells, shifts, tf.shape(values)[0])
        branched = [term.layer(cells[term.layer.column.name]) for term in scorer.branches]
        outputs = scorer.outputs(values, shifts, tf.concat(branched, 1) if branched else None)
        is_void = invalid > 0
        strange = outputs["marks"] != 0
        squeeze, void = scorer.target.squeeze, np.float64(np.nan)
        return {
            "prediction": squeeze(tf.where(is_void[:, None], void, outputs["mean"])),
            "contributions": squeeze(
                tf.where(is_void[:, None, None], void, outputs["contributions"])
            ),
            "unseen": tf.maximum(tf.reduce_sum(tf.cast(strange, "int32"), axis=1), invalid),
        }

    def _invalid(self, cells: dict[str, Tensor], shifts: dict[str, Tensor], rows: Tensor) -> Tensor:
        """Each row's count of infinities, and of exposures or offsets that mean nothing."""
        numbers = [tf.cast(cells[name], "float64") for name in self.numeric]
        counts = tf.zeros([rows], "int32")
        if numbers:
            counts += tf.reduce_sum(tf.cast(tf.math.is_inf(numbers), "int32"), axis=0)
        for name, shape in self.shapes.items():
            flat = tf.reshape(cells[name], [-1, int(np.prod(shape))])
            is_whole = tf.reduce_all(tf.math.is_finite(flat), 1) | tf.reduce_all(flat != flat, 1)
            counts += tf.cast(~is_whole, "int32")
        if shifts:
            counts += tf.cast(~tf.math.is_finite(total_offset(shifts)[:, 0]), "int32")
        return counts

    def from_text(self, *inputs: Tensor) -> dict[str, Tensor]:
        """Every input but an array is a string, and "" is a blank: strict JSON has no NaN."""
        cells = zip(self.dtypes, inputs, strict=True)
        numeric = {*self.numeric, *self.shifts.values()}
        return self.explain(*(_number(text) if n in numeric else text for n, text in cells))

    def from_examples(self, examples: Tensor) -> dict[str, Tensor]:
        """A feature that an example lacks is a blank."""
        text = tf.io.FixedLenFeature([], "string", "")
        number = tf.io.FixedLenFeature([], "float32", np.nan)
        features = {
            self.aliases[n]: text if dtype == "string" else number
            for n, dtype in self.dtypes.items()
        }
        for name, shape in self.shapes.items():
            blank = np.full(shape, np.nan, "float32")
            features[self.aliases[name]] = tf.io.FixedLenFeature(shape, "float32", blank)
        parsed = tf.io.parse_example(examples, features)
        return self.explain(*(parsed[self.aliases[name]] for name in self.dtypes))

    def manifest(self) -> dict[str, object]:
        target = self.scorer.target
        inputs = [
            {"column": n, "input": self.aliases[n], "dtype": d}
            | ({"shape": self.shapes[n]} if n in self.shapes else {})
            for n, d in self.dtypes.items()
        ]
        return {
            "inputs": inputs,
            "family": target.family.name,
            "classes": target.classes,
            "outputs": list(map(target.describe, range(target.outputs))),
            "intercept": self.scorer.intercept.tolist(),
            "terms": self.terms,
        }

    def made_up_rows(self) -> dict[str, Array]:
        """Rows from the schema alone, between knots, so that no training row is among them."""
        rows = {name: np.ones(WARMUP_ROWS) for name in self.dtypes}
        for column in self.columns:
            if column.name in self.shapes:
                rows[column.name] = np.zeros((WARMUP_ROWS, *self.shapes[column.name]), "float32")
            elif column.served_as_text:
                rows[column.name] = np.resize(np.array([*column.levels, ""], object), WARMUP_ROWS)
            elif column.knots:
                rows[column.name] = np.linspace(column.knots[0], column.knots[-1], WARMUP_ROWS + 2)[
                    1:-1
                ]
            else:
                rows[column.name] = np.resize(
                    [*map(level_number, column.levels), np.nan], WARMUP_ROWS
                )
        return {self.aliases[name]: cells for name, cells in rows.items()}


def input_aliases(names: Iterable[str]) -> dict[str, str]:
    """Each column's input name: its own where TensorFlow takes that, else one with underscores."""

    def as_argument(name: str) -> str:
        # TensorFlow makes a Python argument of each input, and those must differ too.
        return re.sub(r"\W", "_", name).lower()

    cleaned = {name: re.sub(r"[^A-Za-z0-9_.\-]", "_", name) for name in names}
    aliases, taken = {}, {"self", *keyword.kwlist}
    # Names that are fine as they are choose first.
    for name in sorted(cleaned, key=lambda name: cleaned[name] != name):
        alias = cleaned[name] if re.match(r"[A-Za-z0-9]", cleaned[name]) else f"x{cleaned[name]}"
        while as_argument(alias) in taken:
            alias += "_"
        aliases[name] = alias
        taken.add(as_argument(alias))
    return {name: aliases[name] for name in cleaned}


def _same_length(inputs: Sequence[Tensor]) -> Tensor:
    lengths = tf.concat([tf.shape(each)[:1] for each in inputs], axis=0)
    message = ["Each input needs one value per row, but their lengths differ:", lengths]
    # `tf.Assert` wraps this in a branch, which takes longer than the check.
    return tf.raw_ops.Assert(
        condition=tf.reduce_all(lengths == lengths[0]), data=message, summarize=len(inputs)
    )


def _number(text: Tensor) -> Tensor:
    """Text that is no number becomes infinity, which voids its row."""
    text = tf.strings.strip(text)
    is_number = tf.strings.regex_full_match(text, r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
    is_blank = tf.strings.regex_full_match(text, "(?i:nan)?")
    return tf.strings.to_number(
        tf.where(is_number, text, tf.where(is_blank, "nan", "inf")), "float64"
    )


def _write_warmup(service: Service, path: Path) -> None:
    from tensorflow_serving.apis import prediction_log_pb2

    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature in ("serving_default", "explain"):
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, cells in service.made_up_rows().items():
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(cells))
            writer.write(log.SerializeToString(deterministic=True))
