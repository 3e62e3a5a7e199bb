"""Answers `import topi` with Tenloom, unless the real one is installed."""

from tenloom._spellings.aliases import install

install(__name__, "tenloom.topi")
