import re
from pathlib import Path

import pytest
from support import run_python

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    # In a file, where script finds its source.
    (tmp_path / "page.py").write_text("\n".join([*blocks, "print('ran')"]))
    assert run_python("import page", cwd=tmp_path).endswith("ran")
