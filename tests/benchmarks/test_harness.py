"""The benchmarks' own logic: what they reuse, how they compare, and the peers' plans."""

import os
import time
from importlib import import_module

import numpy as np
import pytest

from benchmarks.__main__ import SUITE
from benchmarks.harness import fingerprint
from benchmarks.peers.unet_plan import plan_for, windows
from benchmarks.side_by_side import race, speed_ups


@pytest.mark.parametrize("name", SUITE)
def test_each_benchmark_imports(name):
    assert callable(import_module(f"benchmarks.{name}").run)


def test_kept_models_are_filed_by_the_code_and_the_data_that_trained_them(tmp_path):
    (source := tmp_path / "fastseg" / "network" / "training.py").parent.mkdir(parents=True)
    source.write_text("RATE = 1")
    first = fingerprint(None, tmp_path)
    assert first == fingerprint(None, tmp_path) != fingerprint(tmp_path / "data", tmp_path)
    source.write_text("RATE = 2")
    assert first != fingerprint(None, tmp_path)


def sleeper(threads):
    return lambda scan: time.sleep(0.02) or (scan, threads, len(os.sched_getaffinity(0)))


def test_latency_has_every_core_and_throughput_a_worker_on_each():
    figures, results = race(sleeper, ["a", "b"], cores=2, least_seconds=0.1)
    cores = figures["cores"]
    assert results == [("a", cores, cores), ("b", cores, cores)]
    assert figures["latency_seconds"] >= 0.02 and 0 < figures["scans_per_second"] <= cores / 0.02


def test_like_is_compared_with_like():
    ours = {"cores": 2, "latency_seconds": 0.5, "scans_per_second": 3}
    theirs = {"cores": 2, "latency_seconds": 5, "scans_per_second": 0.25}
    assert speed_ups(ours, theirs) == {"latency": 10, "throughput": 12}
    with pytest.raises(ValueError, match="different cores"):
        speed_ups(ours, theirs | {"cores": 1})


def test_a_small_isotropic_scan_is_one_patch_of_four_levels():
    plan = plan_for([(1, 1, 1)], [(36, 50, 35)])
    assert plan.patch.tolist() == [40, 56, 40]
    assert plan.strides == [(1, 1, 1)] + [(2, 2, 2)] * 3 and plan.kernels == [(3, 3, 3)] * 4


def test_thick_slices_are_pooled_and_filtered_late():
    plan = plan_for([(10, 1.5, 1.5)], [(9, 220, 250)])
    assert plan.strides[1:4] == [(1, 2, 2), (1, 2, 2), (2, 2, 2)]
    assert plan.kernels[:3] == [(1, 3, 3), (1, 3, 3), (3, 3, 3)]


def test_windows_cover_a_large_scan_with_half_overlaps():
    plan = plan_for([(1, 1, 1)], [(256, 256, 256)])
    assert plan.patch.tolist() == [128] * 3
    boxes = windows(np.array([256, 129, 128]), plan.patch)
    assert [[part.start for part in box] for box in boxes] == [[x, y, 0] for x in (0, 64, 128) for y in (0, 1)]


def test_the_network_has_about_17_million_weights():
    pytest.importorskip("torch")
    from benchmarks.peers.sliding_unet import Unet

    network = Unet(plan_for([(3, 4.7, 4.7)], [(128, 128, 128)]), 3)
    assert 16e6 < sum(weights.numel() for weights in network.parameters()) < 18e6
