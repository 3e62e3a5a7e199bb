"""Answers `import tvm` with Tenloom. Apache TVM, if it is installed, is found before this."""

from tenloom._spellings.aliases import install

install(__name__, "tenloom")
