import doctest
import inspect
import re
import shutil
from pathlib import Path

import maybeset
import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "python.md"


def test_the_examples_of_the_manual_run(serve):
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", PAGE.read_text(), re.DOTALL))
    examples = examples.replace("http://127.0.0.1:8080", serve().url)
    test = doctest.DocTestParser().get_doctest(examples, {}, PAGE.name, str(PAGE), 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


@pytest.mark.parametrize(
    ("page", "new"),
    [("README.md", 2), ("README.zh-CN.md", 2), ("docs/foreign.md", 3)],
)
def test_the_examples_of_other_pages_run(page, new):
    shutil.copy(
        ROOT / "crates/maybeset-foreign/tests/files/pybloom/scalable-string.bin", "seen.bin"
    )
    urls = ["a", "b", "a"]
    names = {"maybeset": maybeset, "urls": urls, "df": pd.DataFrame({"url": urls})}
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    exec(example, names)
    assert len(names["new"]) == new


def test_the_example_of_the_package_runs():
    failed, attempted = doctest.testmod(maybeset)
    assert attempted and not failed


def test_everything_public_has_a_docstring():
    public = [getattr(maybeset, name) for name in [*maybeset.__all__, "open"]]
    for owner in filter(inspect.isclass, public[:]):
        methods = inspect.getmembers(owner, inspect.isroutine)
        public += [method for name, method in methods if not name.startswith("_")]
    assert [item for item in public if not item.__doc__] == []


def test_the_package_ships_its_types():
    folder = Path(maybeset.__file__).parent
    assert (folder / "py.typed").exists()
    assert (folder / "_native.pyi").exists()
