import pytest

from tenloom.error import DiagnosticError
from tenloom.script import from_source
from tenloom.script import tirx as T


@pytest.mark.parametrize(
    ("body", "culprit", "message"),
    [
        ("A[0, 0] = B[0, 0]", "B", "'B' is not defined"),
        ("A[0] = 1", "A[0]", "expected 2 indices, got 1"),
        ("A[0, 0] = A[0.5, 0]", "A[0.5, 0]", "expected an integer index"),
        ("A[0, 0] = 'é' and n / 2", "n / 2", "ambiguous"),
        ("A[0, 0] = T.expo(1)", "T.expo", "no attribute 'expo'"),
        ("n = 3", "n", "cannot change"),
        ("for i, j in T.grid(2): pass", "i, j", "expected 2 values"),
        ("for i in n: pass", "n", "expected range"),
        ("for i in range(0, 4, n): pass", "range(0, 4, n)", "nonzero constant"),
        ("v = T.axis.spatial(4, n)", "T.axis.spatial(4, n)", "directly inside"),
        ("with T.init(): pass", "T.init()", "at most one T.init"),
        ("T.sblock('C')", "T.sblock('C')", "needs a `with`"),
        ("A[0, 0] + 1", "A[0, 0] + 1", "not used"),
        ("while n: del A", "del A", "no `del`"),
        ("if A[0, 0]: pass", "A[0, 0]", "expected a bool"),
        ("x = 0; x += A[0, 0]", "x += A[0, 0]", "cannot hold a float"),
        (
            "B = T.match_buffer(A[0:2, 0], (3,))",
            "T.match_buffer(A[0:2, 0], (3,))",
            "the region has shape",
        ),
        ("A[0, 0] = = 1", "=", "invalid syntax"),
    ],
)
def test_an_error_shows_the_line_with_a_caret(body, culprit, message):
    with pytest.raises(DiagnosticError, match=message) as caught:
        from_source(f"@T.prim_func\ndef f(A: T.Buffer((2, 2)), n: T.int32):\n    {body}\n")
    *_, place, line, carets = str(caught.value).splitlines()
    assert ":3:" in place
    assert line == f"3 |     {body}"
    assert "".join(c for c, mark in zip(line, carets, strict=False) if mark == "^") == culprit


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(a): pass", "needs an annotation"),
        ("def f(a: T.handle): pass", "needs a T.match_buffer"),
        ("def f(*a): pass", "only plain parameters"),
        ("def f(n: T.int32):\n if n: return 1", "on every path"),
        ("def f(A: T.Buffer(2)):\n m = T.int32()\n A[m] = 1", "not defined"),
        ("def f(A: T.Buffer(2)):\n for i in range(2): x = A[i]\n A[0] = x", "'x' is not defined"),
    ],
)
def test_a_function_that_is_not_whole(source, message):
    with pytest.raises(DiagnosticError, match=message):
        from_source("@T.prim_func\n" + source)


def test_the_place_is_in_the_users_file():
    def define():
        @T.prim_func
        def f(A: T.Buffer(2)):
            A[0] = missing  # noqa: F821

    with pytest.raises(
        DiagnosticError, match=rf"test_diagnostics.py:{define.__code__.co_firstlineno + 3}:20"
    ):
        define()


def test_names_of_script_outside_a_function():
    with pytest.raises(ValueError, match="only inside a function"):
        T.alloc_buffer(3)
