"""Every block of code in the manual runs, each page's in one folder and in order."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.support import run_command, run_python

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
# These build the checkout and run these very tests, so here they are only rehearsed.
REHEARSED = {"make ": "make -n ", "pip install ": "pip install --dry-run --no-build-isolation "}
PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"


def blocks_of(page, language):
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())
    assert {kind for kind, _ in found} <= {"python", "sh", "c", "cmake", "text"}
    return [code for kind, code in found if kind == language]


def run_line(line, folder):
    for start, rehearsal in REHEARSED.items():
        if line.startswith(start):
            line, folder = line.replace(start, rehearsal), ROOT
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    run_command("bash", "-c", line, cwd=folder, env=os.environ | path)


@each_page
def test_the_code_of_a_page_runs(page, tmp_path):
    if PRETRAINED in page.read_text():
        from helpers import language_models

        # A folder of that name comes before the one on Hugging Face.
        language_models.saved(language_models.network(vocab_size=2400), tmp_path / PRETRAINED)
    # In a file, where script finds its source.
    (tmp_path / "page.py").write_text("\n".join([*blocks_of(page, "python"), "print('ran')"]))
    assert run_python("import page", cwd=tmp_path).endswith("ran")
    for language, name in (("c", "main.c"), ("cmake", "CMakeLists.txt")):
        for code in blocks_of(page, language):
            assert blocks_of(page, "sh"), "nothing builds it"
            (tmp_path / name).write_text(code)
    for line in "".join(blocks_of(page, "sh")).splitlines():
        run_line(line, tmp_path)


def test_the_listings_of_the_dense_layer_are_what_the_compiler_prints():
    page = ROOT / "docs" / "architecture.md"
    (program,) = blocks_of(page, "python")
    variables = os.environ | {"TENLOOM_DEBUG": "ir", "TENLOOM_CACHE": "off"}
    printed = subprocess.run(
        [sys.executable, "-c", program], env=variables, capture_output=True, text=True, check=True
    )
    remaining = map(str.strip, printed.stderr.splitlines())
    _, *listings = blocks_of(page, "text")
    for line in map(str.strip, "".join(listings).splitlines()):
        assert line == "..." or line in remaining


@each_page
def test_the_links_of_a_page_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
