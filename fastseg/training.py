"""From a user's data and choices to a trained model."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path

from fastseg import io
from fastseg.core.arguments import as_names, check_type, check_whole, refuse_type
from fastseg.core.errors import InputError
from fastseg.core.progress import Reporter, showing
from fastseg.core.segmentation import Case, Structure
from fastseg.core.threads import budget
from fastseg.core.types import ImageLike, LabelsLike
from fastseg.core.version import VERSION
from fastseg.io.datasets.structures import chosen_structures
from fastseg.io.names import listed, match_key
from fastseg.io.source import PathLike
from fastseg.methods import METHODS, MethodSettings, method_entry
from fastseg.model import Model, as_model
from fastseg.settings import changed, lumen_of, resolve
from fastseg.store import Provenance, encode

TrainingData = PathLike | io.Dataset | Iterable[Case | tuple[ImageLike, LabelsLike]]


def train(
    method: str,
    data: TrainingData,
    *,
    preset: str | None = None,
    cases: int | None = None,
    labels: Sequence[str | int] | None = None,
    channel: int | None = None,
    settings: Mapping[str, object] | None = None,
    earlier: Model | PathLike | None = None,
    description: str = "",
    seed: int = 0,
    threads: int | None = None,
    progress: Reporter = False,
) -> Model:
    """Learn a model from labelled scans.

    Parameters
    ----------
    method : {"aam", "asm"}
        An AAM finds any structures by itself. An ASM outlines one tube from a start: it joins all structures into
        that tube, but for the one that the setting `lumen` names.
    data : path, Dataset, or iterable of Case or (image, labels)
        A data set's folder in any layout, or cases in memory.
    preset : {"default", "paper"}, optional
        The most accurate method, or the published one. By default "default", or the settings of `earlier`.
    cases : int, optional
        Use only the first so many cases.
    labels : sequence of str or int, optional
        The names or values of the structures to learn; by default, all.
    channel : int, optional
        Learn from this channel alone. By default an AAM learns from all channels.
    settings : mapping, optional
        Changes to the preset's settings. Values may be given as text.
    earlier : Model or path, optional
        A model to go on from, which is quicker than starting afresh. It must have the same method, structures and
        channels. `data` should hold its cases as well as the new ones.
    description : str
        What users of the model should know of its training data, such as credit and limits. `describe` shows it.
    seed : int
        The same data and seed give the same model, for any number of threads.
    threads : int, optional
        The most threads to use; by default, the usable cores.
    progress : bool or callable
        True shows bars. A function is called with each `Progress`, and stops the training by raising `Cancelled`.

    Returns
    -------
    Model
        Its `notes` tell what was left out, and which cases look wrong.

    Raises
    ------
    InputError
        If the data or a setting cannot be used. One error lists every unusable case.

    Examples
    --------
    >>> model = fastseg.train("aam", "organs", labels=["mandible"])  # doctest: +SKIP
    >>> model.save("mandible.h5")  # doctest: +SKIP
    """
    entry = method_entry(method)
    check_whole(seed, "seed", 0, optional=False)
    if seed >= 2**63:
        raise InputError(f"seed must be below 2**63, not {seed}")
    check_type(description, str, "description", "text")
    base = None if earlier is None else as_model(earlier, "earlier")
    preset, chosen = _settings(method, preset, settings, base)
    if base and channel is None:
        channel = base.provenance.channel
    with budget(threads), showing(progress):
        dataset = as_dataset(data, labels=labels, cases=cases, channel=channel, lumen=lumen_of(chosen))
        check_suited(method, dataset)
        if base:
            dataset = _in_terms_of(base, dataset)
        if lumen := lumen_of(chosen):
            (structure,) = chosen_structures(dataset.parts, [lumen])
            chosen = changed(method, chosen, {"lumen": structure.name})
        elif entry.tubular and not (labels or base) and len(dataset.structures) > 1:
            raise InputError(
                f"the labels hold {listed(structure.name for structure in dataset.structures)}, but an ASM learns one"
                " tube: name its structures with --labels, or give --wall and --lumen"
            )
        if chosen.modality == "auto":
            chosen = replace(chosen, modality=dataset.modality)
        engine = entry.load().train(
            dataset, dataset.structures, chosen, seed=int(seed), earlier=base.engine if base else None
        )
    provenance = Provenance(
        method=method,
        preset=preset,
        seed=int(seed),
        cases=len(dataset),
        dataset=Path(data).resolve().name if isinstance(data, str | os.PathLike) else "",
        channel=dataset.channel,
        software=f"fastseg {VERSION}, NumPy {version('numpy')}, Numba {version('numba')}",
        description=description,
        channels=engine.channels,
        earlier=base.checksum if base else "",
    )
    return Model.from_bytes(encode(provenance, replace(engine, notes=(*dataset.notes, *engine.notes))))


def as_dataset(
    data: TrainingData,
    *,
    labels: Sequence[str | int] | None = None,
    cases: int | None = None,
    channel: int | None = None,
    lumen: str = "",
) -> io.Dataset:
    """Any kind of training data as a checked `Dataset`. The `lumen` is kept whether or not `labels` name it."""
    check_whole(cases, "cases")
    check_whole(channel, "channel", 0)
    if names := as_names(labels, "labels"):
        names += [lumen] if lumen else []
    if isinstance(data, str | os.PathLike):
        return io.read_dataset(data, labels=names, cases=cases, channel=channel)
    if isinstance(data, io.Dataset):
        return data[:cases].narrowed(names, channel)
    if not isinstance(data, Iterable) or isinstance(data, bytes | Mapping):
        refuse_type(data, "the training data", "a folder, a Dataset, or a list of Cases or (image, labels) pairs")
    return io.dataset_from_pairs(islice(data, cases), labels=names, channel=channel)


def check_suited(method: str, dataset: io.Dataset) -> None:
    """Refuse data that a tubular method cannot learn from."""
    if METHODS[method].tubular and dataset.channels > 1:
        raise InputError(
            f"an ASM learns from one channel, and the cases have {dataset.channels}: choose one with --channel"
        )
    if METHODS[method].tubular and dataset.sparse:
        raise InputError(
            f"an ASM needs each tube drawn whole, but voxels are marked ignore in {listed(dataset.sparse)}:"
            " complete those labels, or train an AAM"
        )


def _settings(
    method: str, preset: str | None, changes: Mapping[str, object] | None, earlier: Model | None
) -> tuple[str, MethodSettings]:
    """The preset's name, and the settings to train with."""
    if earlier is None:
        preset = "default" if preset is None else preset
        return preset, resolve(method, preset, changes)
    if earlier.method != method:
        raise InputError(
            f"the earlier model is an {earlier.method.upper()}, so an {method.upper()} cannot go on from it"
        )
    if preset not in (None, earlier.provenance.preset):
        raise InputError(f"the earlier model has the preset {earlier.provenance.preset}, not {preset}")
    return earlier.provenance.preset, changed(method, earlier.settings, changes)


def _in_terms_of(earlier: Model, dataset: io.Dataset) -> io.Dataset:
    """The data set with the earlier model's names, values and order, if it has the same structures and channels."""
    if earlier.provenance.channel not in (None, dataset.channel):
        raise InputError(
            f"the earlier model was trained on channel {earlier.provenance.channel}, not {dataset.channel}"
        )
    if earlier.channels != dataset.channels:
        raise InputError(
            f"the earlier model's number of channels is {earlier.channels}, and the data's is {dataset.channels}"
        )
    parts: dict[Structure, frozenset[str]] = {}
    left, notes = dict(dataset.parts), list(dataset.notes)
    for structure in earlier.structures:
        # A tube's name joins those of its parts.
        names = [structure.name, *(structure.name.split("+") if METHODS[earlier.method].tubular else ())]
        members = [one for one in left if match_key(one.name) in map(match_key, names)]
        if not members and (members := [one for one in left if one.name == f"label_{structure.value}"]):
            notes.append(f"the label value {structure.value} has no name, and is taken to be {structure.name}")
        if members:
            parts[structure] = frozenset().union(*(left.pop(one) for one in members))
    if left or len(parts) < len(earlier.structures):
        had, has = (listed((one.name for one in source.structures), 40) for source in (earlier, dataset))
        advice = "choose its structures with --labels, or " if len(parts) == len(earlier.structures) else ""
        raise InputError(f"the earlier model has the structures {had}, but the data has {has}: {advice}train afresh")
    return replace(dataset, parts=parts, notes=tuple(notes))
