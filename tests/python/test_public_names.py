"""A public name stays, so each is added on purpose. Run this file to write the list again."""

import importlib
import pkgutil
import textwrap
from pathlib import Path

import tenloom

LIST = Path(__file__).parents[1] / "data" / "public-names.txt"


def members(kind):
    own = (base for base in kind.__mro__ if base.__module__.startswith("tenloom"))
    return sorted({name for base in own for name in vars(base) if not name.startswith("_")})


def public_names():
    """A line for each module, and one for each class where it is first found."""
    found = pkgutil.walk_packages(tenloom.__path__, "tenloom.")
    lines, seen = {}, set()
    for name in sorted({"tenloom", *(m.name for m in found if "._" not in m.name)}):
        module = importlib.import_module(name)
        lines[name] = sorted(module.__all__)
        for item in lines[name]:
            value = getattr(module, item)
            if isinstance(value, type) and value not in seen and members(value):
                seen.add(value)
                lines[f"{name}.{item}"] = members(value)
    return "".join(
        textwrap.fill(" ".join([f"{key}:", *names]), 100, subsequent_indent="    ") + "\n"
        for key, names in lines.items()
    )


def test_the_public_names_are_those_on_the_list():
    assert public_names() == LIST.read_text()


if __name__ == "__main__":
    LIST.write_text(public_names())
