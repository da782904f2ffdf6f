import doctest
import inspect
import re
from pathlib import Path

import maybeset

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_examples_of_the_manual_run(serve):
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", PAGE.read_text(), re.DOTALL))
    examples = examples.replace("http://127.0.0.1:8080", serve().url)
    test = doctest.DocTestParser().get_doctest(examples, {}, PAGE.name, str(PAGE), 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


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
