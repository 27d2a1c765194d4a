"""`help()` explains every public function, and every docstring's example runs."""

import doctest
import inspect
import re
from importlib import import_module

import pytest

import evenhand
from support.shared import ROOT

FUNCTIONS = [name for name in evenhand.__all__ if name.islower()]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts)
    for path in sorted((ROOT / "src").rglob("*.py"))
    if ">>> " in path.read_text()
]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_parameter_is_explained(name):
    function = getattr(evenhand, name)
    explained = re.findall(r"^ {4}\**(\w+):", inspect.getdoc(function), re.MULTILINE)
    assert set(inspect.signature(function).parameters) - set(explained) == set()


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_examples_run(module, monkeypatch):
    monkeypatch.chdir(ROOT)
    failed, attempted = doctest.testmod(import_module(module))
    assert (failed, attempted > 0) == (0, True)
