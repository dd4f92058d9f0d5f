"""The loader: its batches, its passes, and resuming."""

import dataclasses
import hashlib
import itertools
import json
import signal
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data._utils.pin_memory import pin_memory

import hicserve
from hicserve import Loader, RandomWindows, Region, errors
from tests import coolers
from tests.servers import ROOT, environment_for, eventually, front_end, metrics, script
from tests.training.loaders import TILES, contents, epochs_until, random_loader


def test_batches_hold_coolers_values_for_the_regions_that_they_name(client, reference):
    loader = random_loader(client)
    first, second = list(loader), list(loader)
    assert [len(batch.regions) for batch in first] == [4, 4, 4, 4, 4, 2]
    assert len(loader) == 6
    used = [
        [region for batch in batches for region in batch.regions] for batches in (first, second)
    ]
    assert len(set(used[0]) & set(used[1])) < 3
    assert {region.strand for region in used[0]} == {"+", "-"}
    for batch in first:
        for matrices, region in zip(batch.matrices, batch.regions, strict=True):
            step = int(f"{region.strand}1")
            expected = [
                reference(name).matrix().fetch(str(region))[::step, ::step] for name in "ab"
            ]
            np.testing.assert_array_equal(matrices, np.float32(expected))


def test_regions_are_reported_on_bin_edges_and_jitter_stays_on_the_chromosome(client):
    (batch,) = Loader(client, "a", [("1", 105, 205), ["chr2:0-9", "chrM"]], shuffle=False, bins=10)
    assert batch.regions == [
        Region("1", 100, 200),
        (Region("chr2", 0, 100), Region("chrM", 0, 100)),
    ]
    (batch,) = Loader(client, "a", ["chrM:20-380"] * 200, 200, jitter=1000)
    assert {region.start for region in batch.regions} == {0, 10, 20, 30, 40, 50}


@given(stop=st.integers(0, 14), seed=st.integers(0, 2**40), prefetch=st.integers(1, 6))
def test_resuming_at_any_batch_gives_the_same_remaining_batches(client, stop, seed, prefetch):
    expected = contents(epochs_until(random_loader(client, seed), 3))
    loader = random_loader(client, seed, prefetch=prefetch)
    endless = itertools.chain.from_iterable(itertools.repeat(loader))
    seen = list(itertools.islice(endless, stop))
    resumed = random_loader(client, seed)
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    assert contents(seen + epochs_until(resumed, 3)) == expected


def test_resuming_in_a_new_process_with_other_workers(client, maps):
    loader, states = random_loader(client), []
    expected = [(states.append(loader.state_dict()), b)[1] for _ in range(2) for b in loader]
    code = """
        import hashlib, json, sys, hicserve
        windows = hicserve.RandomWindows(json.loads(sys.argv[3]), 300, 10, count=22, seed=5)
        with hicserve.launch(sys.argv[1], workers=1, cache_size=0, transport="npy") as client:
            for state in json.loads(sys.argv[2]):
                options = {"jitter": 50, "flip": True, "as_tensor": False}
                loader = hicserve.Loader(client, ["a", "b"], windows, 4, **options)
                loader.load_state_dict(state)
                rest = [b.matrices.tobytes() for _ in range(loader.epoch, 2) for b in loader]
                print(hashlib.sha256(b"".join(rest)).hexdigest())
    """
    printed = script(code, maps, json.dumps(states), json.dumps(coolers.CHROMSIZES)).split()
    data = [batch[2] for batch in contents(expected)]
    assert printed == [hashlib.sha256(b"".join(data[k + 1 :])).hexdigest() for k in range(12)]


def test_a_stored_state_of_version_1_still_resumes(client):
    stored = json.loads((ROOT / "tests" / "fixtures" / "loader-state-1.json").read_text())
    for case in stored:
        loader = Loader(client, "a", TILES, 4, seed=3) if case["listed"] else random_loader(client)
        loader.load_state_dict(case["state"])
        assert [f"{r}{r.strand}" for batch in loader for r in batch.regions] == case["remaining"]


def test_restoring_fetches_nothing_already_seen(client):
    loader = Loader(client, "a", RandomWindows({"chr2": 7000}, 10, 10, count=10**12), 1)
    loader.load_state_dict(loader.state_dict() | {"epoch": 7, "batch": 10**12 - 2})
    loader.set_epoch(7)
    before = metrics(client)
    assert sum(1 for _ in loader) == 2
    assert (
        sum(metrics(client)[k] - before[k] for k in ("cache_hits_total", "cache_misses_total")) == 2
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"regions": TILES[::-1]}, "regions is '.*with mix, for the samples, their order and"),
        ({"seed": 1}, "seed is 0 in the state but 1 here"),
        ({"rank": 0, "world_size": 2}, "world_size is 1 in the state but 2 here"),
    ],
)
def test_another_loaders_state_is_refused_with_the_difference(client, change, words):
    state = Loader(client, "a", TILES).state_dict()
    with pytest.raises(errors.StateError, match=words):
        Loader(client, "a", **{"regions": TILES, **change}).load_state_dict(state)
    with pytest.raises(errors.StateError, match="version"):
        Loader(client, "a", TILES).load_state_dict(state | {"version": 2})


def own_threads():
    return [thread for thread in threading.enumerate() if thread.name == "hicserve"]


def test_leaving_early_releases_everything_and_a_peek_changes_nothing(client, capsys):
    loader = random_loader(client, progress=True, device="cpu", pin_memory=True)
    for first in loader:  # noqa: B007
        break
    assert not own_threads()
    assert contents(loader)[0] == contents([first])[0]
    assert loader.epoch == 1
    assert "6/6" in capsys.readouterr().err


def test_each_pass_that_is_left_early_is_a_new_epoch(client):
    expected = contents(epochs_until(random_loader(client), 4))
    loader = random_loader(client)
    for epoch in range(3):
        assert loader.epoch == epoch
        assert contents(itertools.islice(loader, 3)) == expected[6 * epoch :][:3]
    for _ in range(2):
        loader.set_epoch(1)
        assert contents(itertools.islice(loader, 2)) == expected[6:8]

    loader = random_loader(client)
    peeks = contents(next(iter(loader)) for _ in range(5))
    assert peeks == [expected[0], *expected[::6]]


@pytest.mark.parametrize("stop", [2, 5, 6])
@pytest.mark.parametrize("told", [False, True])
def test_peeks_do_not_spoil_a_resume(client, stop, told):
    expected = contents(epochs_until(random_loader(client), 3))
    loader = random_loader(client)
    loader.load_state_dict(loader.state_dict() | {"epoch": 1, "batch": stop})
    for _ in range(2):
        assert contents([next(iter(loader))]) == [expected[6 + stop]]
    if told:
        loader.set_epoch(loader.epoch)
    assert contents(epochs_until(loader, 3)) == expected[6 + stop :]


@pytest.mark.parametrize("damage", [{"epoch": -5}, {"epoch": True}, {"batch": -1}, {"batch": 7}])
def test_a_damaged_position_is_refused(client, damage):
    loader = random_loader(client)
    with pytest.raises(errors.StateError, match="damaged"):
        loader.load_state_dict(loader.state_dict() | damage)
    with pytest.raises(errors.InvalidRequestError, match="no epoch -5"):
        loader.set_epoch(-5)


def test_a_state_covers_the_members_of_a_mixtures_merged_samples(client):
    def loader(*members):
        samples = [hicserve.Merged(members, name="pool"), "a"]
        return Loader(client, samples, TILES, mix=True, balance=False)

    state = loader("a", "b").state_dict()
    loader("b", "a").load_state_dict(state)
    with pytest.raises(errors.StateError, match="members of each Merged"):
        loader("a", "deep").load_state_dict(state)


def test_a_batch_moves_and_converts_as_a_tensor_does(client):
    batch = next(iter(random_loader(client)))
    moved = batch.to("meta", torch.float16, non_blocking=True)
    assert (moved.matrices.device.type, moved.matrices.dtype) == ("meta", torch.float16)
    assert (moved.regions, moved.indices) == (batch.regions, batch.indices)
    assert (batch.matrices.device.type, batch.matrices.dtype) == ("cpu", torch.float32)
    of_arrays = next(iter(random_loader(client, as_tensor=False)))
    torch.testing.assert_close(of_arrays.to("cpu").matrices, batch.matrices, equal_nan=True)
    with pytest.raises(dataclasses.FrozenInstanceError):
        batch.regions[0].start += 1


def test_torch_pins_a_batchs_tensors(client, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.double)  # pinning needs a GPU
    batch = next(iter(random_loader(client)))
    assert pin_memory([batch])[0].matrices.dtype == torch.float64


def test_a_superseded_pass_fails_rather_than_end_early(client):
    loader = random_loader(client)
    with pytest.raises(errors.StateError, match="second loader"):
        list(zip(loader, loader, strict=True))


def failing_loader(client):
    def check(batch):
        if 8 in batch.indices:
            raise ZeroDivisionError
        return batch

    return Loader(client, "a", TILES, 4, shuffle=False, map=check)


def test_an_error_is_raised_at_its_batch(client):
    loader = failing_loader(client)
    for _ in range(2):
        batches = iter(loader)
        assert [next(batches).indices[0] for _ in range(2)] == [0, 4]
        with pytest.raises(ZeroDivisionError):
            next(batches)
        assert loader.state_dict()["batch"] == 2
        assert not own_threads()


def test_a_pass_that_failed_never_seems_complete(client):
    loader = failing_loader(client)
    batches = iter(loader)
    with pytest.raises(ZeroDivisionError):
        list(batches)
    for _ in range(2):
        with pytest.raises(errors.StateError, match="ended by ZeroDivisionError"):
            next(batches, None)
    assert loader.state_dict().items() >= {("epoch", 0), ("batch", 2)}


def test_a_forked_child_cannot_go_on_with_its_parents_pass(client):
    code = """
        import os, signal, hicserve
        client = hicserve.Client(os.environ["URL"])
        loader = hicserve.Loader(client, "a", ["chr1"] * 9, 1, shuffle=False, as_tensor=False)
        batches = iter(loader)
        next(batches)
        if os.fork() == 0:
            signal.alarm(20)
            try:
                list(batches)
            except hicserve.errors.StateError as error:
                print(error)
            loader.load_state_dict(loader.state_dict())
            print([batch.indices[0] for batch in loader], flush=True)
            os._exit(0)
        os.wait()
        print([batch.indices[0] for batch in batches])
    """
    refusal, child, parent = script(code, env=environment_for(client)).splitlines()
    assert "began before the fork" in refusal
    assert child == parent == str(list(range(1, 9)))


def test_ctrl_c_ends_a_wait_for_a_frozen_server(maps):
    with hicserve.launch(maps, workers=1) as client:
        loader = random_loader(client)
        expected = contents(loader)
        loader.set_epoch(0)
        front_end(client).suspend()
        threading.Timer(0.3, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            list(loader)
        assert not own_threads()
        front_end(client).resume()
        assert contents(loader) == expected
        eventually(lambda: metrics(client)["requests_active"] == 0)


def test_a_flip_that_changes_the_shape_is_named_as_the_cause(client):
    pairs, options = [("chr1:0-640k", "chr1:640k-960k")] * 8, {"resolution": 64_000}
    with pytest.raises(errors.ShapeError, match=r"swaps.*flip=True"):
        list(Loader(client, "wildtype", pairs, flip="keep_diagonal", **options))
