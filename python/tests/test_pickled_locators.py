import multiprocessing
import pickle
from pathlib import Path

import maybeset
import pytest


@pytest.mark.parametrize("login", [":hunter2@", "hunter2@", "default:hunter%32@"])
def test_a_pickle_holds_no_password(valkey, login, python, monkeypatch):
    seen = maybeset.open(valkey.replace(":hunter2@", login) + "/seen", create=True, capacity=10)
    seen.add("a")
    data = pickle.dumps(seen)
    assert b"hunter" not in data + pickle.dumps(pickle.loads(data))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(seen.check, ["a"])

    Path("seen.pickle").write_bytes(data)
    ask = "import pickle; print('a' in pickle.load(open('seen.pickle', 'rb')))"
    python(ask, status=1)
    monkeypatch.setenv("MAYBESET_PASSWORD", "hunter2")
    assert python(ask) == "True"
