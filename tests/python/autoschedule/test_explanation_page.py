"""What a notebook shows of `explain`."""

import pickle
import re
from html.parser import HTMLParser

import pytest
from helpers.small_networks import dense_model
from helpers.support import build, matmul

import tenloom
from tenloom import te


class Page(HTMLParser):
    def __init__(self, explanation):
        super().__init__()
        self.tags, self.texts, self.bars = set(), [], []
        self.feed(explanation._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if (attributes := dict(attributes)).get("class", "").startswith("bar"):
            self.bars.append(float(re.search(r"([\d.]+)%", attributes["style"])[1]))

    def handle_data(self, text):
        self.texts.append(text)

    def has(self, start):
        return any(text.startswith(start) for text in self.texts)


def test_a_product_is_bound_by_arithmetic():
    page = Page(build(*matmul(200, 300, 400)).explain())
    assert page.has(f"{2 * 200 * 300 * 400 / 1e6:.1f}M operations")
    assert page.has(f"{4 * (200 * 300 + 200 * 400 + 300 * 400) / 1e6:.1f}M bytes")
    assert page.has("Bound by arithmetic")
    assert page.has("C is a contraction. Its tile is")
    assert page.bars[0] == 100 > page.bars[1]


@pytest.mark.parametrize("target", ["llvm", "cuda -arch=sm_80"])
def test_a_map_is_bound_by_memory(target):
    x = te.placeholder((2_000_000,), name="x")
    doubled = te.compute(x.shape, lambda i: x[i] * 2, "doubled")
    out = te.compute(x.shape, lambda i: doubled[i] + 1, "out")
    page = Page(tenloom.compile(te.create_prim_func([x, out]), target).explain())
    assert {"doubled", "out", "Bound by memory"} <= set(page.texts)
    assert page.has("4.0M operations")
    assert page.has("16.0M bytes")


def test_a_scatter_and_a_gather_count_only_what_they_touch():
    table, places = te.placeholder((1_000_000,)), te.placeholder((100,), "int32")
    gathered = te.compute((100,), lambda i: table[places[i]])
    assert Page(build(table, places, gathered).explain()).has("1.2k bytes")
    k = te.reduce_axis((0, 100))
    totals = te.compute((5000,), lambda i: te.sum(table[k], axis=k, where=places[k] == i))
    assert Page(build(table, places, totals).explain()).has("100 operations")


def test_a_model_has_a_row_for_each_kernel():
    explanation = tenloom.from_onnx(dense_model()).explain()
    labels = re.findall(r"^  (\S.*)", explanation, re.MULTILINE)
    page = Page(pickle.loads(pickle.dumps(explanation)))
    assert set(labels) <= set(page.texts)
    assert len(page.bars) == 2 * len(labels) > 0
    assert page.has("Once, as the weights load")


def test_names_stay_text():
    name = "</td><script>alert('&amp;')</script><img src=x>"
    x = te.placeholder((8,), name=name)
    out = te.compute((8,), lambda i: x[i] + 1, name)
    page = Page(
        tenloom.compile(tenloom.lower(te.create_schedule(out.op), [x, out], name)).explain()
    )
    assert not page.tags & {"script", "img"}
    assert name in page.texts
