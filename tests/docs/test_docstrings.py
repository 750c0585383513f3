import doctest
import importlib
import pkgutil

import lsfast
import numpy as np
import pytest

MODULES = [
    importlib.import_module(module.name)
    for module in pkgutil.walk_packages(lsfast.__path__, "lsfast.")
    if not module.name.startswith("lsfast._")
]
EXAMPLES = [
    test
    for module in MODULES
    for test in doctest.DocTestFinder().find(module, extraglobs={"np": np, "lsfast": lsfast})
    if test.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_a_docstring_shows_what_its_example_prints(example):
    report = []
    outcome = doctest.DocTestRunner().run(example, out=report.append, clear_globs=False)
    assert outcome.failed == 0, "".join(report)
