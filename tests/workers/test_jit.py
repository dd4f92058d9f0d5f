"""A kernel's variant is compiled when it is first needed, and then kept."""

import importlib.util
import os
import signal
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core import event

from hicserve.workers import jit

SOURCE = """
from hicserve.workers.jit import for_counts, kernel

@kernel("f8(f8)")
def half(x):
    return x / 2

@kernel(*for_counts("f8(COUNT[:], f8)"))
def scaled(values, factor):
    return half(3) * values[0] * factor
"""


def test_only_what_is_called_is_compiled_and_only_once(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "kernels.py").write_text(SOURCE)
    spec = importlib.util.spec_from_file_location("kernels", tmp_path / "kernels.py")

    def compiled_for(*dtypes):
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "kernels", module)
        with event.install_recorder("numba:compile") as seen:
            spec.loader.exec_module(module)
            for dtype in dtypes:
                # Neither the layout nor the factor has the declared type.
                assert module.scaled(np.full(1, 200, dtype), 2) == 600
                assert module.scaled(np.full(1, 200, dtype), 0.5) == 150
            with pytest.raises(TypeError, match="scaled has no signature"):
                module.scaled(np.ones(1, "i8"), 1.0)
        with event.install_recorder("numba:compiler_lock") as later:
            module.scaled(np.ones(1, dtypes[0]), 2)
        assert not later.buffer  # a later call does not go through the compiler's Python
        started = [one.data for _, one in seen.buffer if one.is_start]
        own = [data for data in started if data["dispatcher"].py_func.__module__ == "kernels"]
        return sorted(str(data["args"][0]) for data in own)

    assert compiled_for("u2") == ["array(uint16, 1d, A)", "float64"]
    assert compiled_for("u1", "u2") == ["array(uint8, 1d, A)"]
    assert compiled_for("u2", "u1") == []


STOPS_WHILE_COMPILING = """
import os, signal, kernels
from numba.core import event

class Stop(event.RecordingListener):
    def on_start(self, _):
        os.kill(os.getpid(), signal.SIGSTOP)

with event.install_listener("numba:compile", Stop()):
    kernels.half(1.0)
"""


@pytest.mark.parametrize("resumes", [True, False])
def test_a_process_compiles_ahead_while_another_has_its_kernel(tmp_path, monkeypatch, resumes):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(jit, "_PATIENCE", 30)
    (tmp_path / "kernels.py").write_text(SOURCE.replace("half(3)", "1.5"))
    spec = importlib.util.spec_from_file_location("kernels", tmp_path / "kernels.py")
    module, compiled = importlib.util.module_from_spec(spec), []
    monkeypatch.setitem(sys.modules, "kernels", module)
    spec.loader.exec_module(module)

    class Watch(event.RecordingListener):
        def on_start(self, seen):
            compiled.append(seen.data["dispatcher"].py_func.__name__)
            if resumes:
                other.send_signal(signal.SIGCONT)
            else:
                monkeypatch.setattr(jit, "_PATIENCE", 0.1)

    with subprocess.Popen([sys.executable, "-c", STOPS_WHILE_COMPILING], cwd=tmp_path) as other:
        try:
            assert os.WIFSTOPPED(os.waitpid(other.pid, os.WUNTRACED)[1])
            with event.install_listener("numba:compile", Watch()):
                assert module.half(3.0) == 1.5
        finally:
            other.kill()
    assert compiled == (["scaled"] if resumes else ["scaled", "half"])
    assert {path.suffix for path in tmp_path.glob("__pycache__/*half*")} == {".nbi", ".nbc"}
