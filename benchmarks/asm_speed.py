"""The ASM's speed at the paper's size: kernels, stages, peers, threads and growth."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
from pykdtree.kdtree import KDTree
from scipy import ndimage, spatial

from benchmarks.asm_common import TRAINING_SEEDS, Trial, phantom_model, phantom_trial, phantoms, settings_for
from benchmarks.asm_reference import Reference
from benchmarks.harness import growth, seconds
from fastseg import asm
from fastseg.asm.contours import normals, outline_of
from fastseg.asm.pyramid import build_pyramid
from fastseg.asm.regulariser import regularise
from fastseg.core.threads import available_cores, budget
from fastseg.core.volume import Volume
from fastseg.phantoms.aneurysm import WALL

LEAF_SIZES = (16, 32, 64, 128)
QUERIES = 16_500  # a level: as many as one iteration asks
PAPER_SECONDS = {"knn": 450, "linear": 25, "hardware": "2 GHz Pentium, real scans; not comparable"}


def _votes(model, queries_by_level):
    """Microseconds a query on every core, averaged over the levels, on queries that a fit really makes."""
    import faiss

    k, totals, same = model.settings.neighbours, {}, []
    for tree, queries in zip(model.boundaries[0].knn.trees, queries_by_level, strict=True):
        rotated, flat = queries @ tree.axes, faiss.IndexFlatL2(len(tree.axes))
        flat.add(tree.points)
        peers = {f"pykdtree_{size}": partial(KDTree(tree.points, leafsize=size).query, k=k) for size in LEAF_SIZES}
        peers["scipy"] = partial(spatial.KDTree(tree.points, leafsize=32).query, k=k, workers=available_cores())
        peers["faiss"] = partial(flat.search, k=k)
        times = {"fastseg": seconds(partial(tree.votes, queries, k), 3)}
        for name, search in peers.items():
            stride = 10 if name == "faiss" else 1  # its exact search is a full scan
            began = time.perf_counter()
            votes = tree.true[search(np.ascontiguousarray(rotated[::stride]))[1]].sum(axis=1)
            times[name] = (time.perf_counter() - began) * stride
            if name == "pykdtree_32":
                same.append(np.mean(votes == tree.votes(queries, k)))
        for name, taken in times.items():
            totals[name] = totals.get(name, 0) + 1e6 * taken / len(queries) / len(queries_by_level)
    best = min(LEAF_SIZES, key=lambda size: totals[f"pykdtree_{size}"])
    return {
        "examples": len(tree.points),
        "microseconds_a_query": totals,
        "best_leaf_size": best,
        "times_pykdtree": totals[f"pykdtree_{best}"] / totals["fastseg"],
        "share_of_equal_votes": np.mean(same),
    }


def _kernels(model, trial):
    """Seconds for one call of each, on one thread."""
    state = trial.fit(model).state.branches[0]
    frame, contours, rows = state.start.frame, state.found[0].contours, np.arange(len(state.slices))
    pyramid = partial(build_pyramid, model, frame, state.slices, contours)
    costs = np.random.default_rng(0).random((*contours.shape[:2], 11))
    work = {
        "pyramid": pyramid,
        "sample_profiles": partial(pyramid()[0].sample, rows, contours, normals(contours), 17),
        "regulariser": partial(regularise, costs, 0.3, 2),
        "rasterise": partial(frame.solid, contours, state.slices),
        "trace_outline": partial(outline_of, trial.truth.inside[:, :, 0]),
    }
    with budget(1):
        return {name: seconds(call) for name, call in work.items()}


def _fit(model, trials, reference_seconds):
    result = {}
    for name, threads in (("one_thread_seconds", 1), ("seconds", None)):
        with budget(threads):
            result[name] = np.mean([seconds(partial(trial.fit, model)) for trial in trials])
    stages = [trial.fit(model).seconds for trial in trials]
    total = sum(sum(laps.values()) for laps in stages)
    shares = {name: sum(laps[name] for laps in stages) / total for name in stages[0]}
    return result | {"times_reference": reference_seconds / result["seconds"], "stage_shares": shares}


def _ten_times_finer(trial):
    def finer(volume):
        zoom = np.array([10**0.5, 10**0.5, 1])
        affine = volume.affine @ np.diag([*1 / zoom, 1])
        affine[:3, 3] = volume.grid.to_patient((1 / zoom - 1) / 2)
        return Volume(ndimage.zoom(volume.array.T, zoom[::-1], order=0, mode="nearest", grid_mode=True).T, affine)

    return Trial(replace(trial.case, image=finer(trial.case.image)), finer(trial.start))


def _growths(context, model):
    trial = phantoms(context, range(1))[0]
    cases = [trial.case for trial in phantoms(context, TRAINING_SEEDS[:4])]
    results = {"voxels": growth(partial(trial.fit, model), partial(_ten_times_finer(trial).fit, model))}
    for preset in asm.PRESETS:
        settings = settings_for(context, preset, steps=50, calibration_fits=0)
        train = partial(asm.train, structures=[WALL], settings=settings, seed=0)
        results[f"training_cases_{preset}"] = growth(partial(train, cases), partial(train, cases * 10))
    return results


def run(context):
    trials = [phantom_trial(0, "small")] if context.quick else [phantom_trial(seed, "full") for seed in range(3)]
    models = {preset: phantom_model(context, preset) for preset in asm.PRESETS}
    paper, default = models["paper"][0], models["default"][0]
    probe, random = Reference(paper, 32), np.random.default_rng(0)
    probe.fit(trials[0].case.image, trials[0].start)
    asked = [np.concatenate([q for at, q in probe.queries if at == level]) for level in range(len(paper.steps))]
    count = QUERIES // 30 if context.quick else QUERIES
    with budget():
        votes = _votes(paper, [queries[np.sort(random.permutation(len(queries))[:count])] for queries in asked])
    reference, rows = Reference(paper, votes["best_leaf_size"]), []
    for trial in trials:
        began = time.perf_counter()
        mask = reference.fit(trial.case.image, trial.start)
        taken = time.perf_counter() - began
        rows.append([taken, reference.query_seconds / taken, mask.dice(trial.fit(paper).masks.segments[0])])
    taken, share, agreement = np.mean(rows, axis=0)
    return {
        "voxels": list(trials[0].case.image.shape),
        "knn_vote": votes,
        "reference": {"seconds": taken, "share_in_pykdtree": share, "dice_with_paper_preset": agreement},
        **{name: _fit(model, trials, taken) | {"training_seconds": cost} for name, (model, cost) in models.items()},
        "published_seconds": PAPER_SECONDS,
        "kernel_seconds": _kernels(paper, trials[0]),
        "growth_at_ten_times": {} if context.quick else _growths(context, default),
    }
