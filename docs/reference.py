"""Writes reference.md from the docstrings of the public names."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import kxnn

PAGE = Path(__file__).with_suffix(".md")
MODULES = [
    kxnn,
    kxnn.callbacks,
    kxnn.layers,
    kxnn.families,
    kxnn.plots,
    kxnn.datasets,
    kxnn.sklearn,
]
METHODS = {
    "AdditiveModel": "compile fit predict classes eta predict_distribution evaluate explain "
    "terms effect reason_codes rating_tables verify renew call summary save export",
    "XNN": "directions",
    "ExNN": "directions",
    "FeatureEncoder": "from_table read",
    "PairSubnetworks": "set_pairs",
    "Run": "rows residuals evidence losses losses_without penalties",
    "PhaseCallback": "on_phase_begin on_newton_step on_phase_end",
}


def signature(name: str, thing: object) -> str:
    if isinstance(thing, property) or thing is kxnn.callbacks.Run:
        return name
    is_plain = not inspect.isabstract(thing) or thing is kxnn.AdditiveModel
    if inspect.isclass(thing) and (issubclass(thing, Exception) or not is_plain):
        return name
    found = inspect.signature(thing.__init__ if inspect.isclass(thing) else thing)
    own = [each for each in found.parameters.values() if each.name != "self"]
    bare = [each.replace(annotation=each.empty) for each in own]
    return name + str(inspect.Signature(bare))


def prose(thing: object) -> str:
    """A docstring as Markdown: its arguments become a list, and its examples are left out."""
    text = inspect.getdoc(thing).split(">>>")[0]
    # The arguments may be described by the base class that defines them.
    owner = next((k for k in getattr(thing, "__mro__", ()) if "__init__" in vars(k)), thing)
    if owner is not thing and thing in (kxnn.XNN, kxnn.ExNN):
        text += f"\n\n{inspect.getdoc(owner)}"
    text = re.sub(r"^ {4}(\w+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    text = re.sub(r"^ {8}(?=[^ +])", "  ", text, flags=re.MULTILINE)
    return text.replace("Args:\n", "").replace("Attributes:\n", "").strip()


def entries() -> Iterator[str]:
    yield "# Reference\n\n`make docs` writes this page from the docstrings."
    for module in MODULES:
        yield f"## `{module.__name__}`\n\n{inspect.getdoc(module)}"
        for name in sorted(module.__all__):
            thing = getattr(module, name)
            if callable(thing):
                yield f"### {name}\n\n`{signature(name, thing)}`\n\n{prose(thing)}"
            for method in METHODS.get(name, "").split():
                own = getattr(thing, method)
                yield f"#### {name}.{method}\n\n`{signature(method, own)}`\n\n{prose(own)}"


def page() -> str:
    return "\n\n".join(entries()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
