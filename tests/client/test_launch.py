"""A launched server whose client is dropped, or whose folder is deleted."""

import copy
import gc
import os
import pickle
import shutil
import sys
import warnings

import numpy as np
import pytest

import hicserve
from tests.servers import ROOT, eventually, front_end, is_gone, workers

LOG = [{"step": "log"}]


def test_a_server_outlives_its_launch_folder_but_not_its_only_client(
    maps, client, tmp_path, monkeypatch
):
    (folder := tmp_path / "launch").mkdir()
    (tmp_path / "sheet.csv").write_text("name,path\nlisted,b.cool\n")
    for name in "ab":
        shutil.copy(maps / f"{name}.cool", tmp_path)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([".", os.path.relpath(ROOT)]))
    own = hicserve.launch(
        "../a.cool", sheet="../sheet.csv", socket="../socket", workers=1, transport="shm"
    )
    monkeypatch.chdir(tmp_path)
    folder.rmdir()
    (victim,), front = workers(own), front_end(own)
    victim.kill()
    for name, same in (("a", "a"), ("listed", "b")):
        ours, theirs = (
            own.fetch(name, "chrM", transform=LOG),
            client.fetch(same, "chrM", transform=LOG),
        )
        np.testing.assert_array_equal(ours, theirs)
    (tmp_path / "sheet.csv").write_text("name,path\nrenamed,b.cool\n")
    eventually(lambda own=own: own.samples() == ["a", "renamed"])

    family = [front, *front.children()]
    assert "http://" in repr(own) + own._repr_html_()
    batches = iter(hicserve.Loader(own, "a", ["chrM"] * 9, 1, as_tensor=False))
    del own
    assert len(list(batches)) == 9
    del batches
    gc.collect()
    eventually(lambda: all(map(is_gone, family)))
    assert not (tmp_path / "socket").exists()


def fork(client):
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)


USES = [pickle.dumps, copy.copy, fork, lambda client: client.url, lambda client: client.token]


@pytest.mark.parametrize(
    ("use", "settings"), [*((use, {}) for use in USES), (repr, {"token": "t"}), (repr, {"port": 1})]
)
def test_a_server_that_others_may_use_runs_on_with_one_warning(
    tmp_path, monkeypatch, use, settings
):
    # Only whether the process is stopped matters here, so a shell stands in for the server.
    (stand_in := tmp_path / "python").write_text(
        """#!/bin/sh\necho '{"url": "http://127.0.0.1:1"}'\nexec cat >/dev/null\n"""
    )
    stand_in.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(stand_in))
    own = hicserve.launch(tmp_path, **settings)
    server = own._server
    use(own)
    with pytest.warns(hicserve.HicserveWarning, match=r"client\.close\(\)") as caught:
        del own
    assert len(caught) == 1
    assert server.is_running()
    server.stop()

    with hicserve.launch(tmp_path, **settings) as closed:
        use(closed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        del closed
    assert not caught
