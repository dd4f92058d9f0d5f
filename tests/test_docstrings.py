"""Every public function and class has an example in its docstring, and it gives what it shows."""

import doctest

import numpy as np
import pytest

import hicserve
from hicserve import transforms

NAMED = {
    name: getattr(module, name) for module in (hicserve, transforms) for name in module.__all__
} | {
    name: value
    for name, value in vars(hicserve.Client).items()
    if name[0] != "_" and name != "close"
}
NAMED |= {f"recipes.{name}": getattr(hicserve.recipes, name) for name in hicserve.recipes.__all__}
NAMED |= {f"metrics.{name}": getattr(hicserve.metrics, name) for name in hicserve.metrics.__all__}
PUBLIC = {
    name: value
    for name, value in NAMED.items()
    if callable(value) and not (isinstance(value, type) and issubclass(value, Exception))
}


@pytest.fixture(scope="module")
def names(demo):
    def window(*steps, **options):
        return client.fetch("wildtype", "chr1:2M-4M", resolution=4000, transform=steps, **options)

    with hicserve.launch(demo=True, workers=1) as client:
        yield {"hicserve": hicserve, "T": transforms, "np": np, "client": client, "window": window}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example(names, name):
    test = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, dict(names), name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted
    assert not failed
