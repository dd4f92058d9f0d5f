"""The loader, the dataset, and the examples."""

import dataclasses
import hashlib
import itertools
import json
import os
import signal
import sys
import textwrap
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory
from torchdata.stateful_dataloader import StatefulDataLoader

import hicserve
from hicserve import ContactDataset, Loader, RandomWindows, Region, errors
from hicserve._training.schedule import Schedule
from tests import coolers
from tests.nginx import free_port
from tests.servers import ROOT, environment_for, eventually, front_end, metrics, run, script

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}
TILES = [Region("chr1", start, start + 300) for start in range(0, 6900, 300)]


def random_loader(client, seed=0, **options):
    windows = RandomWindows(coolers.CHROMSIZES, 300, 10, count=22, seed=5)
    return Loader(client, ["a", "b"], windows, 4, seed=seed, jitter=50, flip=True, **options)


def contents(batches):
    return [
        (batch.indices, batch.regions, np.asarray(batch.matrices).tobytes()) for batch in batches
    ]


def epochs_until(loader, last):
    return [batch for _ in range(loader.epoch, last) for batch in loader]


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
        ({"regions": TILES[::-1]}, "regions is '"),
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


@given(
    regions=st.integers(5, 200), size=st.integers(1, 9), ranks=st.integers(1, 5), drop=st.booleans()
)
def test_ranks_get_disjoint_shares_and_equally_many_batches(regions, size, ranks, drop):
    regions += size * ranks * drop
    schedules = [Schedule(regions, size, True, 1, drop, rank, ranks) for rank in range(ranks)]
    assert len(set(map(len, schedules))) == 1
    batches = [s.indices(2, number) for s in schedules for number in range(len(s))]
    assert all((size if drop else 1) <= len(batch) <= size for batch in batches)
    covered = [index for batch in batches for index in batch]
    lost = regions % (size * ranks) if drop or size == 1 else 0
    assert len(set(covered)) == len(covered) == regions - lost


def own_threads():
    return [thread for thread in threading.enumerate() if thread.name == "hicserve"]


def test_leaving_early_releases_everything_and_the_epoch_starts_over(client, capsys):
    loader = random_loader(client, progress=True, device="cpu", pin_memory=True)
    for first in loader:  # noqa: B007
        break
    assert not own_threads()
    assert contents(loader)[0] == contents([first])[0]
    assert loader.epoch == 1
    assert "6/6" in capsys.readouterr().err


def test_a_loop_that_always_breaks_is_warned_once_and_a_peek_never(client):
    def take(count):
        return contents(itertools.islice(loader, count))

    loader = random_loader(client)
    assert take(1) == take(3)[:1]
    with pytest.warns(hicserve.HicserveWarning, match=r"same batches.*set_epoch") as caught:
        assert take(3) == take(3)
    assert [warning.filename for warning in caught] == [__file__]

    loader = random_loader(client)
    with pytest.warns(hicserve.HicserveWarning, match="same batches"):
        [next(iter(loader)) for _ in range(4)]

    loader = random_loader(client)
    assert len({str((loader.set_epoch(epoch), take(2))) for epoch in range(3)}) == 3
    loader = Loader(client, "a", TILES, 4, shuffle=False)
    assert take(2) == take(2)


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


@pytest.mark.parametrize("variable", ["WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_several_processes_without_a_group_are_warned_when_they_iterate(
    client, monkeypatch, variable
):
    monkeypatch.setenv(variable, "2")
    loader = random_loader(client)
    with pytest.warns(hicserve.HicserveWarning, match=f"{variable} is 2.*init_process_group"):
        iter(loader)
    assert len(list(loader)) == len(list(random_loader(client, world_size=1))) == 6
    for half in ({"world_size": 2}, {"rank": 1}):
        loader = random_loader(client, **half)
        with pytest.raises(errors.InvalidRequestError, match="both rank and world_size"):
            iter(loader)


def test_a_superseded_pass_fails_rather_than_end_early(client):
    loader = random_loader(client)
    with pytest.raises(errors.StateError, match="second loader"):
        list(zip(loader, loader, strict=True))


def test_an_error_is_raised_at_its_batch(client):
    loader = Loader(client, "a", [*TILES[:8], "chr9", *TILES], 4, shuffle=False)
    for _ in range(2):
        batches = iter(loader)
        assert [next(batches).indices[0] for _ in range(2)] == [0, 4]
        with pytest.raises(errors.UnknownChromosomeError):
            next(batches)
        assert loader.state_dict()["batch"] == 2
        assert not own_threads()


def test_a_pass_that_failed_never_seems_complete(client):
    loader = Loader(client, "a", [*TILES[:8], "chr9", *TILES], 4, shuffle=False)
    batches = iter(loader)
    with pytest.raises(errors.UnknownChromosomeError):
        list(batches)
    for _ in range(2):
        with pytest.raises(errors.StateError, match="ended by UnknownChromosomeError"):
            next(batches, None)
    assert (loader.epoch, loader.state_dict()["batch"]) == (0, 2)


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


@pytest.mark.parametrize("workers", [1, 3])
def test_each_block_is_decoded_once_however_many_workers(demo, workers):
    with hicserve.launch(demo, workers=workers) as client:
        windows = RandomWindows({"chr1": 16_000_000}, "2M", 4000, count=100)
        loader = Loader(client, ["wildtype", "replicate"], windows, resolution=4000)
        spans = [(r.start // 4000, r.end // 4000) for batch in loader for r in batch.regions]
        first = metrics(client)
        blocks = {block for lo, hi in spans for block in range(lo // 128, (hi - 1) // 128 + 1)}
        assert first["blocks_decoded_total"] == 2 * len(blocks)
        assert sum(1 for _ in loader) == 13
        hits, misses = (
            metrics(client)[k] - first[k] for k in ("cache_hits_total", "cache_misses_total")
        )
        assert hits / (hits + misses) > 0.95


def test_a_cache_just_too_small_still_gets_hits_and_keeps_its_budget(demo):
    with hicserve.launch(demo, workers=1, cache_size="2MB") as client:
        tiles = hicserve.TiledWindows({"chr1": 16_000_000}, 512 * 4000, 4000)  # 28 blocks of 82 kB
        loader = Loader(client, "wildtype", tiles, 1, shuffle=False, resolution=4000)
        assert len(epochs_until(loader, 6)) == 42
        after = metrics(client)
        assert after["cache_hits_total"] > 0.6 * 5 * 28
        assert after["cache_bytes"] <= 2_000_000


@pytest.mark.parametrize(
    ("method", "persistent"),
    [("fork", False), ("fork", True), ("spawn", True), ("forkserver", False)],
)
def test_the_dataset_under_each_start_method(client, reference, method, persistent):
    dataset = ContactDataset(
        client, ["a", "b"], RandomWindows(coolers.CHROMSIZES, 3000, 10, count=6)
    )
    assert dataset[-1].shape == (2, 300, 300)
    options = {
        "num_workers": 1 + (method == "fork"),
        "multiprocessing_context": method,
        "timeout": 60,
    }
    loader = DataLoader(dataset, 4, persistent_workers=persistent, **options)
    starts = set()
    for epoch in range(2):
        dataset.set_epoch(epoch)
        regions = [dataset.region(index) for index in range(6)]
        expected = [[reference(name).matrix().fetch(str(r)) for name in "ab"] for r in regions]
        np.testing.assert_array_equal(torch.cat(list(loader)), np.float32(expected))
        starts.add(regions[0].start)
    assert len(starts) == 2


def test_a_subclass_of_the_dataset_has_its_overrides_applied_once(client):
    class Item(ContactDataset):
        def __getitem__(self, index):
            return super().__getitem__(index) + 1

    class Batched(ContactDataset):
        def __getitem__(self, index):
            return self.__getitems__([index])[0] + 1

    class Items(ContactDataset):
        def __getitems__(self, indices):
            return [item + 1 for item in super().__getitems__(indices)]

    class Both(Items):
        def __getitem__(self, index):
            return super().__getitem__(index)

    (plain,) = DataLoader(ContactDataset(client, "a", TILES[:3]), 3)
    for kind in (Item, Batched, Items, Both):
        dataset = kind(client, "a", TILES[:3])
        np.testing.assert_array_equal(next(iter(DataLoader(dataset, 3))), plain + 1)
        np.testing.assert_array_equal(dataset[1], plain[1] + 1)


def test_a_dataset_that_is_never_told_the_epoch_warns_once(client):
    def passes(dataset, count):
        return [list(DataLoader(dataset, 4)) for _ in range(count)]

    dataset = ContactDataset(client, "a", TILES[:6], flip=True)
    next(iter(DataLoader(dataset, 4)))
    passes(dataset, 1)
    with pytest.warns(hicserve.HicserveWarning, match=r"same windows.*set_epoch") as caught:
        passes(dataset, 3)
    assert len(caught) == 1
    meant = ContactDataset(client, "a", TILES[:6], flip=True)
    meant.set_epoch(0)
    passes(meant, 4)
    passes(ContactDataset(client, "a", TILES[:6]), 4)


def test_the_dataset_with_a_stateful_loader(client):
    def make():
        return StatefulDataLoader(ContactDataset(client, "a", TILES), 4, num_workers=2, timeout=60)

    loader, resumed = make(), make()
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    np.testing.assert_array_equal(torch.cat(list(resumed)), torch.cat(list(batches)))


def test_the_dataset_under_pytest_forked(client, reference, tmp_path):
    np.save(tmp_path / "expected.npy", reference("a").matrix().fetch("chr2").astype(np.float32))
    (tmp_path / "test_user.py").write_text(
        textwrap.dedent("""
            import os, numpy, torch
            torch.set_num_threads(2)
            torch.cat([torch.ones(1000, 1000)] * 4).sum()

            def test_values():
                import hicserve
                client = hicserve.Client(os.environ["URL"])
                dataset = hicserve.ContactDataset(client, "a", ["chr2"] * 4)
                (batch,) = torch.utils.data.DataLoader(dataset, 4)
                numpy.testing.assert_array_equal((batch * 1)[3, 0], numpy.load("expected.npy"))
        """)
    )
    done = run(
        sys.executable, "-m", "pytest", "--forked", cwd=tmp_path, env=environment_for(client)
    )
    assert "1 passed" in done.stdout


TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--master-addr=127.0.0.1",
]


def torchrun():
    return [*TORCHRUN, f"--master-port={free_port()}"]


def test_two_gloo_ranks_cover_each_region_once(client, tmp_path):
    (tmp_path / "ranks.py").write_text(
        textwrap.dedent("""
            import json, os, hicserve, torch, torch.distributed as dist
            dist.init_process_group("gloo")
            regions = [("chr1", 100 * k, 100 * k + 100) for k in range(17)]
            loader = hicserve.Loader(hicserve.Client(os.environ["URL"]), "a", regions, 4)
            seen = torch.zeros(2, 17)
            for epoch in range(2):
                for batch in loader:
                    step = torch.tensor(batch.indices).bincount(minlength=17)
                    dist.all_reduce(step)
                    seen[epoch] += step
            if dist.get_rank() == 0:
                print(json.dumps(seen.tolist()))
            dist.destroy_process_group()
        """)
    )
    done = run(*torchrun(), tmp_path / "ranks.py", env=environment_for(client) | LOOPBACK)
    assert json.loads(done.stdout) == [[1] * 17] * 2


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
