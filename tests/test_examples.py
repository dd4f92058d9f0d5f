"""The scripts in examples/, run as a user runs them."""

import os
import re
import sys

import pytest
import torch

from tests.servers import ROOT, run
from tests.training.ranks import LOOPBACK, torchrun


def test_the_loop_that_used_to_hang_ends(demo):
    printed = run(sys.executable, ROOT / "examples" / "fork_pool.py").stdout
    assert printed.splitlines() == [f"epoch {epoch}: (8, 500, 500)" for epoch in range(3)]


def test_the_example_ends_with_the_same_weights_after_an_interruption(demo, tmp_path):
    def train(name, *flags):
        run(
            sys.executable,
            ROOT / "examples" / "train.py",
            "--epochs=2",
            "--checkpoint",
            tmp_path / name,
            *flags,
        )
        return torch.load(tmp_path / name)

    straight, halfway, resumed = train("a.pt"), train("b.pt", "--stop-after=7"), train("b.pt")
    assert halfway["loader"]["batch"] == 7
    torch.testing.assert_close(resumed["network"], straight["network"], rtol=0, atol=0)


def test_the_example_under_torchrun(demo, tmp_path):
    flags = ["--epochs=2", "--checkpoint", tmp_path / "x.pt"]
    done = run(*torchrun(), ROOT / "examples" / "train.py", *flags, env=os.environ | LOOPBACK)
    assert "epoch 1: loss" in done.stdout
    assert torch.load(tmp_path / "x.pt")["loader"]["world_size"] == 2


@pytest.mark.timeout(400)
def test_the_lightning_example_resumes_to_the_same_weights(maps, tmp_path):
    def train(name, *flags):
        example = ROOT / "examples" / "lightning.py"
        flags = [maps / "a.cool", f"--checkpoint={name}", *flags]
        done = run(
            sys.executable, example, *flags, cwd=tmp_path, env=os.environ | LOOPBACK, timeout=130
        )
        return torch.load(tmp_path / name), re.findall(r"epoch \d.* at (\S+)", done.stdout)

    straight, regions = train("a.ckpt")
    assert len(set(regions)) == 3
    halfway, early = train("b.ckpt", "--stop-after=8")
    (state,) = halfway["loops"]["fit_loop"]["state_dict"]["combined_loader"]
    assert (state["epoch"], state["batch"], state["world_size"]) == (1, 2, 2)
    resumed, late = train("b.ckpt")
    assert early + late == regions
    torch.testing.assert_close(resumed["state_dict"], straight["state_dict"], rtol=0, atol=0)
