"""Includes point down the table of layers in the manual."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def layers():
    """Each folder, with all those whose headers it may include."""
    allowed = {}
    table = (ROOT / "docs/architecture.md").read_text()
    for folder, below in re.findall(r"(?m)^\| `src/(.*?)/` \|.*\|(.*)\|$", table):
        named = list(allowed) if "all above" in below else below.split()
        allowed[folder] = {folder, "tenloom"}.union(*(allowed[name] for name in named))
    return allowed


def strays(folder, allowed):
    return [
        f"{path.name} includes {header}"
        for path in folder.rglob("*.*")
        for header in re.findall(r'#include "(.*)"', path.read_text())
        if not header.startswith(tuple(f"{name}/" for name in allowed))
    ]


@pytest.mark.parametrize(("folder", "allowed"), layers().items(), ids=list(layers()))
def test_includes_point_down(folder, allowed):
    assert not strays(ROOT / "src" / folder, allowed)


def test_public_headers_stand_alone():
    assert not strays(ROOT / "include", {"tenloom"})


def test_every_file_is_in_a_layer():
    folders = [ROOT / "src" / name for name in layers()]
    for path in (ROOT / "src").rglob("*.*"):
        assert any(map(path.is_relative_to, folders)), path


def test_an_include_that_points_up_is_found(tmp_path):
    (tmp_path / "a.cpp").write_text('#include "ir/node.h"\n#include "lower/lower.h"\n')
    assert strays(tmp_path, layers()["te"]) == ["a.cpp includes lower/lower.h"]
