import os

import numpy as np
import pytest

from hicserve import _store
from hicserve._store import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store", 1 << 20)


def test_an_entry_comes_back_under_its_own_key_alone(store):
    values = np.arange(1000.0)
    store.put("weights", "a", values)
    np.testing.assert_array_equal(np.frombuffer(store.get("weights", "a")), values)
    assert store.get("weights", "b") is None
    assert store.get("expected", "a") is None


def test_any_damage_is_a_miss(store):
    store.put("weights", "a", b"0123456789")
    store.put("weights", "b", b"other")
    a, b = sorted((entry.path for entry in store.entries()), key=os.path.getsize, reverse=True)
    with open(a, "rb") as file, open(b, "rb") as other:
        whole, wrong_key = file.read(), other.read()
    flipped = [whole[:k] + bytes([whole[k] ^ 1]) + whole[k + 1 :] for k in range(len(whole))]
    for damaged in [*flipped, *(whole[:k] for k in range(len(whole))), whole + b"+", wrong_key]:
        with open(a, "wb") as file:
            file.write(damaged)
        assert store.get("weights", "a") is None


def test_the_longest_unused_go_first_and_other_files_never(store):
    store.put("tiles", "busy", bytes(50_000))
    foreign = store.folder / "tiles" / "ab" / "notes.txt"
    foreign.parent.mkdir(exist_ok=True)
    foreign.write_bytes(bytes(2 << 20))
    for number in range(60):
        store.put("tiles", str(number), bytes(50_000))
        assert store.get("tiles", "busy") is not None
        assert sum(entry.nbytes for entry in store.entries()) <= store.limit
    assert store.get("tiles", "0") is None
    store.clear()
    assert [path for path in store.folder.rglob("*") if path.is_file()] == [foreign]


def test_many_writers_keep_a_large_store_in_its_limit_by_looking_at_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(_store, "_TRIMMED_AT_ONCE", 300)
    writers = [Store(tmp_path, 1500 * 4096) for _ in range(32)]
    for number in range(3000):
        writers[number % 32].put("tiles", str(number), b"1")
    assert 1100 < len(list(writers[0].entries())) <= 1500
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    Store(tmp_path, 1500 * 4096).put("tiles", "first", b"1")
    assert 0 < len(listed) < 128


def test_a_folder_that_cannot_be_made_keeps_nothing(tmp_path):
    (tmp_path / "file").touch()
    store = Store(tmp_path / "file" / "store", 1 << 20)
    store.put("weights", "a", b"1")
    assert store.get("weights", "a") is None
    assert list(store.entries()) == []
