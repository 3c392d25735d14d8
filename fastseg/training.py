"""From a user's data and choices to a trained model."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastseg import io
from fastseg.core.errors import InputError
from fastseg.core.progress import Reporter, showing
from fastseg.core.threads import budget
from fastseg.core.version import VERSION
from fastseg.io.datasets.structures import chosen_structures
from fastseg.io.names import listed
from fastseg.methods import METHODS
from fastseg.model import Model
from fastseg.settings import resolve
from fastseg.store import Provenance, encode


def train(
    method: str,
    data: Any,
    *,
    preset: str = "default",
    cases: int | None = None,
    labels: Sequence[str] | None = None,
    channel: int | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Reporter = False,
) -> Model:
    """Learn an "asm" or an "aam" from a data set's folder, a `Dataset`, `Case`s, or (image, labels) pairs.

    `cases` takes the first so many, `labels` picks structures, and `settings` changes those of the preset. An ASM
    joins its structures into one tube, but for the one that the setting `lumen` names. The same data and `seed` give
    the same model for any number of threads.
    """
    chosen = resolve(method, preset, settings)
    if not (hasattr(seed, "__index__") and 0 <= seed < 2**63):
        raise InputError(f"the seed must be a whole number from 0 up, not {seed!r}")
    lumen = getattr(chosen, "lumen", None)
    with budget(threads), showing(progress):
        dataset = as_dataset(data, labels=labels, cases=cases, channel=channel, lumen=lumen)
        if lumen:
            (structure,) = chosen_structures(dataset.parts, [lumen])
            chosen = dataclasses.replace(chosen, lumen=structure.name)
        elif METHODS[method].tubular and not labels and len(dataset.structures) > 1:
            raise InputError(
                f"the labels hold {listed(structure.name for structure in dataset.structures)}, but an ASM learns one"
                " tube: name its structures with --labels, or give --wall and --lumen"
            )
        if chosen.modality == "auto":
            chosen = dataclasses.replace(chosen, modality=dataset.modality)
        engine = METHODS[method].load().train(dataset, dataset.structures, chosen, seed=int(seed))
    provenance = Provenance(
        method=method,
        preset=preset,
        seed=int(seed),
        cases=len(dataset),
        dataset=Path(data).resolve().name if isinstance(data, str | os.PathLike) else "",
        channel=dataset.channel,
        software=f"fastseg {VERSION}, NumPy {version('numpy')}, Numba {version('numba')}",
    )
    return Model.from_bytes(encode(provenance, dataclasses.replace(engine, notes=(*dataset.notes, *engine.notes))))


def as_dataset(
    data: Any,
    *,
    labels: Sequence[str] | None = None,
    cases: int | None = None,
    channel: int | None = None,
    lumen: str | None = None,
) -> io.Dataset:
    """Any kind of training data as a checked `Dataset`. The `lumen` is kept whether or not `labels` name it."""
    if cases is not None and cases < 1:
        raise InputError(f"the number of cases must be at least 1, not {cases}")
    if labels:
        labels = [*([labels] if isinstance(labels, str) else labels), *([lumen] if lumen else [])]
    if isinstance(data, str | os.PathLike):
        return io.read_dataset(data, labels=labels, cases=cases, channel=channel)
    if isinstance(data, io.Dataset):
        return dataclasses.replace(data[:cases], parts=chosen_structures(data.parts, labels) if labels else data.parts)
    if not hasattr(data, "__iter__"):
        raise InputError("training data must be a folder, a Dataset, or a list of Cases or (image, labels) pairs")
    return io.dataset_from_pairs(list(data)[:cases], labels=labels)
