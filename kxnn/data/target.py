"""How the target, and each row's weight and offset, are read."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import ops

from kxnn import families
from kxnn.data import cells as read
from kxnn.data.frames import as_columns, as_vector
from kxnn.families import Family
from kxnn.utils.checks import check_choice, suggestion, unused
from kxnn.utils.types import Array, Tensor

THE_TARGET, UNNAMED = "the target", "target"
MAX_OUTPUTS = 100
"""The most classes, or tasks."""


@dataclass(frozen=True)
class Target:
    """What a model knows about its target.

    The layers work in *standard units*, in which a Gaussian target has mean 0 and variance 1.
    """

    name: str
    family: Family
    classes: tuple[str, ...] = ()
    """With two classes, the positive one is last."""
    center: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)
    shifts: tuple[tuple[str, str | None], ...] = ()
    """Which of "exposure" and "offset" the fit had, each with its column if one was named."""
    tasks: tuple["Target", ...] = ()
    """The single targets of a multitask model."""
    has_text_labels: bool = False

    @property
    def labels(self) -> list[Any]:
        """The classes as the target held them: text, booleans or numbers."""
        texts = list(self.classes)
        values = [read.level_number(text) for text in texts]
        if self.has_text_labels or np.isnan(values).any():
            return texts
        if set(texts) == {"False", "True"}:
            return list(map(bool, values))
        return [int(text) if text.lstrip("-").isdigit() else float(text) for text in texts]

    @property
    def output_names(self) -> list[str]:
        if self.tasks:
            return [task.name for task in self.tasks]
        return list(self.family.outputs(self.classes)) or [self.name]

    def output_index(self, output: Any) -> int:
        """The number of a class or task, by its name. None is the first."""
        if output is None:
            return 0
        check_choice("output", read.level_text(output), self.output_names)
        return self.output_names.index(read.level_text(output))

    def scale_name(self, output: int = 0) -> str:
        """What η measures, in words."""
        own = self.tasks[output] if self.tasks else self
        subject = own.name
        if own.classes:
            subject += f" = {own.classes[output if own.outputs > 1 else -1]}"
        link = own.family.link_words or own.family.link_name
        return subject if own.family.is_least_squares else f"{link} of {subject}"

    def describe(self, output: int = 0) -> str:
        """What an output predicts, in words."""
        if self.tasks:
            return self.tasks[output].describe()
        if not self.classes:
            return self.name
        return f"P({self.name} = {self.classes[output if self.outputs > 1 else -1]})"

    @property
    def outputs(self) -> int:
        return len(self.center)

    def in_target_units(self, standard: Tensor) -> Tensor:
        """η, or an encoded target, from standard units."""
        return standard * np.array(self.scale) + np.array(self.center)

    def squeeze(self, values: Tensor) -> Tensor:
        """Drop the last axis where there is one output."""
        return values[..., 0] if self.outputs == 1 else values

    def read(self, y: Any, frame: pd.DataFrame) -> Array:
        """The target as (rows, outputs) float64, in standard units. A task's blanks are NaN."""
        if not self.tasks:
            return self._read_one(y, frame)
        table = as_columns(y, THE_TARGET, frame)
        values = np.full((len(frame), self.outputs), np.nan)
        for output, task in enumerate(self.tasks):
            check_choice("task", task.name, getattr(table, "columns", ()))
            known = table[task.name].notna().to_numpy()
            values[known, output] = task.read(table[task.name][known], frame[known])[:, 0]
        return values

    def _read_one(self, y: Any, frame: pd.DataFrame) -> Array:
        cells = as_vector(y, THE_TARGET, frame)
        if self.classes:
            codes, texts = read.distinct_texts(cells, THE_TARGET)
            values = np.array([*map(self.class_index, texts), np.nan])[codes]
        else:
            values = read.read_numbers(cells, "number", THE_TARGET)
        require_labels(~np.isnan(values), frame)
        _require(
            self.family.supports(values),
            values,
            frame,
            f"With the {self.family.name} family, the target must be {self.family.support}",
        )
        return (self.family.encode(values, self.outputs) - self.center) / self.scale

    def require_meaning(self, feature: str, positive_class: Any) -> None:
        """Refuse a feature whose direction would rest on the alphabetical order of two labels."""
        for each in self.tasks or [self]:
            are_words = np.isnan([read.level_number(name) for name in each.classes]).any()
            if are_words and each.outputs == 1 and positive_class is None:
                raise ValueError(
                    f"What {feature} means depends on which of {each.classes} counts as positive. "
                    "Give the model a positive_class (--positive-class on the command line)."
                )

    def class_numbers(self, y: Array) -> Array:
        return y.argmax(axis=1) if self.outputs > 1 else y[:, 0].astype(int)

    def class_index(self, label: Any) -> int:
        """A label's place among the classes: 1, 1.0, "1" and True are the same label."""
        text = read.level_text(label)
        if text in self.classes:
            return self.classes.index(text)
        for index, name in enumerate(self.classes):
            if read.level_number(name) == read.level_number(text):
                return index
        raise ValueError(f"The target has no class {text!r}. {suggestion(text, self.classes)}")

    def balanced_weights(self, y: Array, weights: Array) -> dict[str, float]:
        """The class weights under which all classes weigh the same."""
        self._require_classes()
        totals = np.bincount(self.class_numbers(y), weights, len(self.classes))
        return {n: totals.mean() / (t or 1.0) for n, t in zip(self.classes, totals, strict=True)}

    def _require_classes(self) -> None:
        if not self.classes:
            raise ValueError("class_weight needs a target of classes. Use sample_weight instead.")

    def class_weights(self, y: Array, class_weight: Mapping[Any, float]) -> Array:
        """Each row's weight by class. Keys are labels or, for text labels, Keras's indices."""
        self._require_classes()
        by_class = np.ones(len(self.classes))
        are_words = np.isnan([read.level_number(name) for name in self.classes]).all()
        for label, weight in class_weight.items():
            is_index = are_words and label in range(len(by_class))
            by_class[label if is_index else self.class_index(label)] = weight
        if not (np.isfinite(by_class) & (by_class > 0)).all():
            raise ValueError(f"Class weights must be positive: got {dict(class_weight)}.")
        return by_class[self.class_numbers(y)]

    def read_shifts(self, frame: pd.DataFrame, **given: Any) -> dict[str, Array]:
        """Those of `exposure` and `offset` that apply, as vectors. Text names a column."""
        fitted, vectors = dict(self.shifts), {}
        for role, values in given.items():
            values = fitted.get(role) if values is None else values
            if values is None and role in fitted:
                raise ValueError(
                    f"The model was fitted with an {role}. Pass {role}= here too. For "
                    f"validation_data or a scikit-learn scorer, give fit the name of a column as "
                    f"its {role}. A search passes an array on to `score` under "
                    "sklearn.set_config(enable_metadata_routing=True)."
                )
            if values is not None:
                vectors[role] = _read_vector(values, role, frame)
        if "exposure" in vectors:
            if not self.family.is_multiplicative:
                raise ValueError(
                    f"An exposure needs a family with a log link, such as 'poisson': got "
                    f"{self.family.name!r}. Use offset= to shift η."
                )
            _require(
                vectors["exposure"] > 0, vectors["exposure"], frame, "An exposure must be positive"
            )
        return vectors

    def shift_columns(self, features: Container[str]) -> dict[str, str]:
        """By role, the input that holds each exposure or offset of the fit."""
        return {role: name or unused(role, features) for role, name in self.shifts}

    def get_config(self) -> dict[str, Any]:
        config = {field.name: getattr(self, field.name) for field in fields(self)}
        tasks = [task.get_config() for task in config.pop("tasks")]
        return keras.saving.serialize_keras_object(config) | {"tasks": tasks}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Target":
        own = keras.saving.deserialize_keras_object(config | {"tasks": None})
        return cls(**own | {"tasks": tuple(map(cls.from_config, config["tasks"]))})

    @classmethod
    def learn(
        cls, y: Any, frame: pd.DataFrame, weights: Array, family: Family | None, positive_class: Any
    ) -> "Target":
        """Find the family if none is given, and the classes or the scale."""
        cells = as_columns(y, THE_TARGET, frame)
        if isinstance(cells, pd.DataFrame):
            return cls._learn_tasks(cells, weights, family, positive_class)
        name = UNNAMED if cells.name is None else str(cells.name)
        is_numeric = read.kind_of(cells, THE_TARGET) != "levels"
        if is_numeric:
            cells = pd.Series(read.read_numbers(cells, "number", THE_TARGET))
        require_labels(cells.notna().to_numpy(), frame)
        if family is None:
            has_classes = not is_numeric or cells.isin([0, 1]).all()
            is_many = has_classes and len(read.distinct_texts(cells, THE_TARGET)[1]) > 2
            family = families.get(
                "multinomial" if is_many else "binomial" if has_classes else "gaussian"
            )
        target = cls(name, family, has_text_labels=not is_numeric and not read.holds_numbers(cells))
        are_shares = is_numeric and cells.between(0, 1).all() and not cells.isin([0, 1]).all()
        if family.has_classes and (family.has_joint_outputs or not are_shares):
            return target._with_classes(cells, positive_class)._with_outputs()
        if positive_class is not None:
            raise ValueError(
                f"positive_class needs a target of classes: got {family.name} numbers."
            )
        if not family.is_least_squares:
            return target._with_outputs()
        values = target.read(cells.to_numpy(), frame)[:, 0]
        center = float(np.average(values, weights=weights))
        scale = float(np.sqrt(np.average((values - center) ** 2, weights=weights)))
        return replace(target, center=(center,), scale=(scale if np.ptp(values) else 1.0,))

    @classmethod
    def _learn_tasks(
        cls, table: pd.DataFrame, weights: Array, family: Family | None, positive_class: Any
    ) -> "Target":
        if table.shape[1] > MAX_OUTPUTS:
            raise ValueError(f"A model takes up to {MAX_OUTPUTS} tasks: got {table.shape[1]}.")
        tasks = []
        for name, cells in table.items():
            known = cells.notna().to_numpy()
            if not known.any():
                raise ValueError(f"The task {name!r} is blank in every row.")
            tasks.append(
                cls.learn(cells[known], table[known], weights[known], family, positive_class)
            )
        found = {task.name: task.family.name for task in tasks}
        if len(set(found.values())) > 1 or tasks[0].outputs > 1:
            raise ValueError(
                f"Tasks share one family, with one output each: got {found}. Pass family=."
            )
        center, scale = (
            tuple(getattr(task, part)[0] for task in tasks) for part in ("center", "scale")
        )
        return cls(", ".join(found), tasks[0].family, (), center, scale, tasks=tuple(tasks))

    def _with_outputs(self) -> "Target":
        outputs = len(self.output_names)
        return replace(self, center=(0.0,) * outputs, scale=(1.0,) * outputs)

    def _with_classes(self, cells: pd.Series, positive_class: Any) -> "Target":
        _, texts = read.distinct_texts(cells, THE_TARGET)
        classes = [texts[index] for index in read.sorted_order(texts)]
        if len(classes) == 1:
            raise ValueError(f"The target has only one class, {classes[0]!r}. A model needs two.")
        if len(classes) > MAX_OUTPUTS:
            raise ValueError(
                f"The target has {len(classes):,} classes, and a model takes up to {MAX_OUTPUTS}. "
                "If it should hold numbers, convert it to them."
            )
        if self.family.has_joint_outputs:
            if positive_class is not None:
                raise ValueError(f"positive_class is for two classes: got {len(classes)} outputs.")
            return replace(self, classes=tuple(classes))
        if len(classes) > 2:
            raise ValueError(
                f"The {self.family.name} family needs two classes, but the target has "
                f"{len(classes)}: {', '.join(map(repr, classes[:6]))}."
            )
        target = replace(self, classes=tuple(classes))
        if positive_class is not None and target.class_index(positive_class) == 0:
            target = replace(self, classes=tuple(classes[::-1]))
        return target


def total_offset(shifts: Mapping[str, Tensor]) -> Tensor:
    """What exposure and offset add to η, as (rows, 1); a plain 0 without either."""
    parts = [ops.log(values) if role == "exposure" else values for role, values in shifts.items()]
    return sum(part[:, None] for part in parts)


def read_weights(sample_weight: Any, frame: pd.DataFrame) -> Array:
    """Each row's weight, 1 by default. Text names a column."""
    if sample_weight is None:
        return np.ones(len(frame))
    weights = _read_vector(sample_weight, "sample_weight", frame)
    _require(weights >= 0, weights, frame, "A sample_weight may not be negative")
    return weights


def _read_vector(values: Any, role: str, frame: pd.DataFrame) -> Array:
    vector = read.read_numbers(as_vector(values, role, frame), "number", role)
    _require(~np.isnan(vector), vector, frame, f"The {role} may not be blank")
    return vector


def require_labels(is_labelled: Array, frame: pd.DataFrame | pd.Series) -> None:
    if not is_labelled.all():
        row, more = frame.index[np.argmin(is_labelled)], np.sum(~is_labelled) - 1
        raise ValueError(
            f"The target may not be blank: row {row} has no value"
            + f", nor do {more:,} more" * bool(more)
            + ". Fill or drop such rows (--drop-unlabelled on the command line)."
        )


def _require(valid: Array, values: Array, frame: pd.DataFrame, rule: str) -> None:
    if not valid.all():
        row = np.argmin(valid)
        raise ValueError(f"{rule}: row {frame.index[row]} has {values[row]}.")
