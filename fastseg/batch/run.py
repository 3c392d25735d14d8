"""`segment_batch`: many scans into one folder."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Unpack

from fastseg.batch.executors import Remote
from fastseg.batch.fingerprint import files_of
from fastseg.batch.folder import Folder, opened
from fastseg.batch.job import Job
from fastseg.batch.ledger import PRIVATE
from fastseg.batch.scans import Inputs, Scan, Search, as_list, check_starts, find_scans
from fastseg.batch.summary import Row, Table
from fastseg.batch.supervisor import SUMMARY, Supervisor
from fastseg.batch.task import PAGE, PROBABILITIES, Options
from fastseg.core.arguments import as_path, check_type, check_whole
from fastseg.core.errors import ArgumentTypeError, InputError
from fastseg.core.progress import Reporter, showing
from fastseg.io.source import PathLike
from fastseg.model import Model, blaming, locate, outlined
from fastseg.store import seal
from fastseg.views import report


class BatchOptions(Search, total=False):
    """The options of `segment_batch` that decide what a case's files hold."""

    structure: str | None
    frame: int | None
    format: str | None
    names: Mapping[str, str] | None
    probabilities: bool
    keep_failed: bool
    report: bool


@dataclass(frozen=True)
class BatchResult:
    """What `segment_batch` did.

    Attributes
    ----------
    summary : Path
        The folder's summary.csv.
    report : Path or None
        Its report, if one was asked for.
    reused : int
        The number of cases that an earlier run had finished, or that were edited since.
    notes : tuple of str
        What the run decided, such as a new name for a namesake.
    """

    summary: Path
    report: Path | None
    reused: int
    notes: tuple[str, ...]
    _table: Table = field(repr=False)
    _numbers: range = field(repr=False)

    def __iter__(self) -> Iterator[Row]:
        """The `rows`, one at a time."""
        return self._table.rows(self._numbers)

    @cached_property
    def rows(self) -> list[Row]:
        """A row for each input, in their order, as in summary.csv."""
        return list(self)

    @property
    def counts(self) -> Counter[str]:
        """The number of cases of each status."""
        return Counter(self._table.column("status", self._numbers))

    @property
    def failed(self) -> list[Row]:
        """The rows whose status is "failed"."""
        return [row for row in self if row["status"] == "failed"]


def segment_batch(
    model: Model | PathLike,
    inputs: Inputs,
    output: PathLike,
    *,
    overwrite: bool = False,
    jobs: int | None = None,
    threads: int | None = None,
    executor: Remote | None = None,
    progress: Reporter = False,
    **options: Unpack[BatchOptions],
) -> BatchResult:
    """Segment many scans into a folder, skipping those that are done. A bad case fails alone.

    Parameters
    ----------
    model : Model, path or str
        A model, its file, or a built-in model's name.
    inputs : path or Scan, or an iterable of those
        Image files, DICOM series folders, folders of those, and CSV manifests.
    output : path
        The folder for the masks and summary.csv.
    overwrite : bool
        Also replace edited masks, another model's structures, and files that fastseg did not write; never an input.
    jobs, threads : int, optional
        The number of local worker processes, and of the threads that they share; by default, the usable cores. With
        an `executor`, `threads` is the budget of each task, by default 1.
    executor : str, dask.distributed.Client or concurrent.futures.Executor, optional
        Where to run the cases. Text is a Dask scheduler's address. Workers must see the inputs and `output`.
    progress : bool or callable
        True for a bar, or a function that is given a `Progress` as cases end. If it raises `Cancelled`, the run
        stops and keeps what is finished.

    Other Parameters
    ----------------
    start : path or array_like, optional
        What a tubular model needs: a folder of files named after the cases or, for one scan, a file or clicks,
        (n, 3) in RAS mm.
    voxels : array_like, optional
        For one scan, the clicks of a start as voxel indices from 0, (n, 3).
    corrections, inside, outside : path or array_like, optional
        Points on a structure's boundary, inside it and outside it, given like `start`.
    structure : str, optional
        The structure that those points speak of; by default, the nearest.
    frame : int, optional
        The frame of a time series that they belong to, from 0.
    series : str, optional
        The number, description or UID of the series to read in each DICOM folder.
    channel : int, optional
        The channel to read of each multi-channel scan.
    format : str, optional
        A key of `fastseg.io.FORMATS`; by default "nifti".
    names : mapping of str to str, optional
        New names for structures in the files.
    probabilities, keep_failed, report : bool
        Also write probability maps, the masks of failed fits, and report.html.

    Returns
    -------
    BatchResult

    Raises
    ------
    InputError
        If an option or a manifest cannot be used, or there is no scan.
    ModelError
        If the model cannot be used.
    OutputError
        If the folder cannot be written, another run is writing to it, or it would lose another model's structures.

    Examples
    --------
    >>> batch = fastseg.segment_batch("headneck", "scans", "out", report=True)
    >>> [row["case"] for row in batch.failed]
    []
    """
    check_type(model, Model | str | os.PathLike, "model", "a Model, a model file or a built-in model's name")
    check_type(overwrite, int, "overwrite", "True or False")
    check_whole(jobs, "jobs")
    check_whole(threads, "threads")
    if unknown := options.keys() - BatchOptions.__optional_keys__:
        raise ArgumentTypeError(f"segment_batch has no option {min(unknown)!r}")
    given, path = as_list(inputs), as_path(output, "output").resolve()
    files = [item for item in given if isinstance(item, Path)]
    origin = "the model" if isinstance(model, Model) else model
    if not isinstance(model, Model):
        files.append(locate(model))
        with blaming(origin):
            model = outlined(seal.read(files[-1]), files[-1].stem)
    search: dict = {key: value for key, value in options.items() if key in Search.__optional_keys__}
    chosen: dict = {key: value for key, value in options.items() if key not in search}
    checked = replace(Options(**chosen), format=options.get("format") or "nifti").checked(model)
    places = [Path(value) for key, value in search.items() if key != "series" and isinstance(value, str | os.PathLike)]
    if path.exists() and any(place.exists() and place.samefile(path) for place in [*files, *places]):
        raise InputError(f"{output} is also an input: choose another folder for the results")
    scans = find_scans(given, model, ignore=path, **search)
    check_starts(model, scans)
    with blaming(origin), showing(progress), opened(path, overwrite=overwrite) as folder:
        ledger = replace(folder.ledger, inputs=_inputs_among_results(folder, files, scans, model.channels))
        batch = Supervisor(Job(model, checked, ledger, overwrite), folder, scans)
        reused = batch.run(jobs, threads, executor)
    page = Path(output, PAGE) if checked.report else None
    return BatchResult(Path(output, SUMMARY), page, reused, tuple(batch.notes), batch.table, range(len(scans)))


def _inputs_among_results(folder: Folder, files: list[Path], scans: list[Scan], channels: int) -> frozenset[str]:
    """Tell the folder's guard of every input, and give those that lie where results go. A new folder has none."""
    root = folder.ledger.folder
    if all(entry.name == PRIVATE.name for entry in root.iterdir()):
        return frozenset()
    folder.guard.add(chain(files, files_of((path for scan in scans for path in scan.paths(channels)), root)))
    places = chain(root.iterdir(), root.glob(f"{PROBABILITIES}/*/*"), report.asset_folder(root / PAGE).glob("*"))
    return frozenset(path.relative_to(root).as_posix() for path in places if path in folder.guard)
