"""What the plots share: colours that colour-blind readers can tell apart, and safe labels."""

import io
import warnings
from collections.abc import Sized
from functools import partial
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kxnn.utils.types import Array

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#8A8A8A"
FONT = 8


def short(text: object, width: int) -> str:
    """Users' text on one line, shortened in the middle."""
    text = " ".join(str(text).split())
    return text if len(text) <= width else f"{text[: width * 3 // 5]}…{text[1 - width * 2 // 5 :]}"


def label(text: object, width: int = 30) -> str:
    """Users' text, shortened, with no $ left to start a formula."""
    return short(text, width).replace("$", r"\$")


def prepared(ax: Axes | None, size: tuple[float, float] = (5.5, 3.6)) -> Axes:
    """The given axes, or those of a new figure, in the house style."""
    ax = ax or pyplot.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=FONT)
    return ax


def titled(ax: Axes, title: str, x: str = "", y: str = "") -> Any:
    """Label the axes, and return their figure."""
    ax.set_title(title, fontsize=FONT + 2, loc="left")
    ax.set_xlabel(x, fontsize=FONT)
    ax.set_ylabel(y, fontsize=FONT)
    return shown_once(ax.get_figure(root=True))


def shown_once(figure: Any) -> Figure:
    """A notebook shows a cell's result, and then each open figure. So being shown closes it."""
    figure._repr_mimebundle_ = partial(_close_inline, figure)
    return figure


def _close_inline(figure: Figure, **_: Any) -> None:
    if "inline" in pyplot.get_backend():
        pyplot.close(figure)


def bars(ax: Axes, names: Any, values: Any, width: int = 30, **options: Any) -> None:
    """Horizontal bars from the top down: orange above 0, blue below."""
    options.setdefault("color", [ORANGE if value > 0 else BLUE for value in values])
    ax.barh(range(len(values)), values, height=0.7, **options)
    ax.set_yticks(
        range(len(values)),
        [label(name, width) for name in names],
        fontsize=FONT - (len(values) > 12),
    )
    ax.set_ylim(max(len(values), 1) - 0.4, -0.6)


def slot_ticks(slots: Sized, most: int) -> Array:
    return np.unique(np.linspace(0, len(slots) - 1, min(most, len(slots))).round().astype(int))


def png(figure: Figure, dpi: int = 90) -> bytes:
    """Render a figure and close it."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png", dpi=dpi)
    pyplot.close(figure)
    return buffer.getvalue()
