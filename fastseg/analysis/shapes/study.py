"""The shapes of many cases, as a table, surfaces and a comparison of two groups."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fastseg import io
from fastseg.analysis.measurement.sizes import Row
from fastseg.analysis.shapes.comparison import Comparison, compare_shapes
from fastseg.analysis.shapes.groups import Groups, GroupsLike, read_groups
from fastseg.analysis.shapes.inputs import ShapeInputs, Source, find_cases, masks_of
from fastseg.batch.scans import Scan
from fastseg.core.arguments import as_path, check_type, check_whole
from fastseg.core.errors import FastsegError, InputError
from fastseg.core.progress import Reporter, showing, track, tracked_map
from fastseg.core.text_table import rounded, text_table
from fastseg.core.threads import budget
from fastseg.geometry.shape_fitting import fit_shapes
from fastseg.geometry.shape_space import Shape
from fastseg.io.formats.meshes import write_obj
from fastseg.io.legend import NO_LEGEND
from fastseg.io.source import FLIP_LPS, PathLike
from fastseg.model import Model, as_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVEL = 0.05
_SHAPES = {"shapes.csv": "shape table"}
_COMPARISON = {"comparison.csv": "comparison table", "vertices.csv": "vertex table", "comparison.png": "picture"}


@dataclass(frozen=True, eq=False, repr=False)
class ShapeStudy(Mapping[str, Mapping[str, Shape]]):
    """A mapping from case name to a mapping from structure name to `Shape`. A failed case has no structures.

    Attributes
    ----------
    rows : list of dict
        Those of `shapes.csv`: one for each case and structure.
    groups : (str, str) or None
        The names of the two groups.
    comparisons : mapping from structure name to Comparison
        The second group against the first; empty without groups.
    notes : tuple of str
    """

    cases: Mapping[str, Mapping[str, Shape]]
    rows: list[Row]
    groups: tuple[str, str] | None
    comparisons: Mapping[str, Comparison]
    notes: tuple[str, ...]

    def __getitem__(self, case: str) -> Mapping[str, Shape]:
        return self.cases[case]

    def __iter__(self) -> Iterator[str]:
        return iter(self.cases)

    def __len__(self) -> int:
        return len(self.cases)

    def comparison_rows(self) -> list[Row]:
        """Those of `comparison.csv`: one for each structure."""
        rows: list[Row] = []
        for name, one in self.comparisons.items():
            peak = int(abs(one.difference_mm).argmax())
            row: Row = {"structure": name}
            row |= zip(
                ("first", "second", "first_cases", "second_cases"), (*(self.groups or ()), *one.counts), strict=True
            )
            row |= {"paired": one.paired, "p_shape": one.p_shape, "p_size": one.p_size, "size_ratio": one.size_ratio}
            row |= {"largest_difference_mm": float(one.difference_mm[peak]), "at_vertex": peak}
            rows.append(row | {"differing_percent": 100 * float((one.p_vertices <= LEVEL).mean())})
        return rows

    def plot(self) -> Figure:
        """A Matplotlib figure of where the two groups differ. Without groups, it raises `InputError`."""
        from fastseg.views.shape_differences import Difference, plot_differences

        if not self.groups or not self.comparisons:
            raise InputError("no groups were compared")
        panels = {
            f"{name}\np = {one.p_shape:.2g}": Difference(
                one.mean, one.faces, one.difference_mm, one.p_vertices <= LEVEL
            )
            for name, one in self.comparisons.items()
        }
        return plot_differences(panels, f"{self.groups[1]} outside {self.groups[0]} (mm); pale where p > {LEVEL}")

    def __repr__(self) -> str:
        shown = ("case", "structure", "status", "volume_ml", "size_mm", "distance_mm", "mode_1", "mode_2", "mode_3")
        tables = [[{key: row.get(key) for key in shown} for row in self.rows], self.comparison_rows()]
        return "\n\n".join(text_table(rows) for rows in tables if rows)


def shapes(
    model: Model | PathLike,
    inputs: ShapeInputs,
    output: PathLike | None = None,
    *,
    groups: GroupsLike | None = None,
    start: PathLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Reporter = False,
) -> ShapeStudy:
    """Give each case surfaces with the same vertices, score them, and compare two groups.

    Parameters
    ----------
    model : Model, path, or a built-in model's name
    inputs : one or several of path, Scan, Result and Segmentation, or a mapping from case names to those
        A path is a scan, a label file, a folder of either, or a manifest. Scans are segmented first.
    output : path, optional
        The folder for `shapes.csv` and `CASE.obj` and, with groups, `comparison.csv`, `vertices.csv` and
        `comparison.png`.
    groups : path or mapping from case name to group, optional
        A CSV file has the columns `case` and `group`, and may have `subject` for a paired test.
    start : path, optional
        For a tubular model's scans: a start, or a folder with one for each case.
    seed : int
        Of the permutations.
    overwrite : bool
        Also replace files that are not unchanged outputs of this function.
    threads : int, optional
        The most threads to use; by default, the usable cores.
    progress : bool or function
        True for a bar, or a function that is given each `Progress` and may raise `Cancelled`.

    Returns
    -------
    ShapeStudy
        A case that cannot be read or segmented has one row, with the status "failed" and a reason.

    Raises
    ------
    InputError
        If there are no cases, or the groups are not two.
    OutputError
        If a file may not be written. That is known before the work.
    """
    model, folder = as_model(model), None if output is None else as_path(output, "output")
    check_whole(seed, "seed", 0, optional=False)
    check_whole(threads, "threads")
    check_type(overwrite, bool, "overwrite", "True or False")
    with budget(threads), showing(progress):
        sources = find_cases(model, inputs, None if start is None else as_path(start, "start"))
        divided = None if groups is None else read_groups(groups, sources)
        paths = [
            path for source in sources.values() if isinstance(source, Scan) for path in source.paths(model.channels)
        ]
        read = [file for path in paths if Path(path).is_file() for file in io.input_files(path)]
        read += [] if groups is None or isinstance(groups, Mapping) else [Path(groups)]
        kinds = _SHAPES | (_COMPARISON if divided else {}) | {f"{name}.obj": "mesh" for name in sources}
        for name, kind in kinds.items() if folder else ():
            path = (folder or Path()) / name
            io.atomic.check(path, kind, overwrite=overwrite, inputs=read if path.exists() else ())

        model.shape_spaces  # noqa: B018 (built once, before the threads share it)
        found = tracked_map(lambda name: _case(model, name, sources[name]), sources, "fitting shapes")
        cases = {name: fitted for name, (fitted, _) in zip(sources, found, strict=True)}
        comparisons, notes = _compare(model, cases, divided, seed) if divided else ({}, ())
        rows = [row for _, own in found for row in own]
        study = ShapeStudy(cases, rows, divided.names if divided else None, comparisons, notes)
        if folder:
            _write(study, folder, overwrite)
    return study


def _case(model: Model, name: str, source: Source) -> tuple[dict[str, Shape], list[Row]]:
    try:
        masks = masks_of(model, source)
        if masks.status == "failed":
            raise InputError(masks.reason or "the fit that made these masks failed")
    except FastsegError as error:
        return {}, [{"case": name, "status": "failed", "reason": str(error)}]
    fitted, rows = fit_shapes(model.shape_spaces, masks.segments, masks.grid), []
    for structure in (structure.name for structure in model.structures):
        row: Row = {"case": name, "structure": structure, "status": "absent"}
        if shape := fitted.get(structure):
            row |= {"status": masks.status or "ok", "reason": masks.reason}
            row["volume_ml"] = masks.segments[structure].voxels * masks.grid.voxel_ml
            row |= {key: getattr(shape, key) for key in ("area_mm2", "size_mm", "distance_mm", "mahalanobis")}
            row |= {f"mode_{number}": score for number, score in enumerate(shape.scores.tolist(), 1)}
        rows.append(row)
    return fitted, rows


def _compare(
    model: Model, cases: Mapping[str, Mapping[str, Shape]], groups: Groups, seed: int
) -> tuple[dict[str, Comparison], tuple[str, ...]]:
    comparisons, notes = {}, list(groups.notes)
    for name in track([structure.name for structure in model.structures], "comparing"):
        having = [[case for case in group if name in cases[case]] for group in groups.cases]
        first, second = ([cases[case][name] for case in group] for group in having)
        subjects = [groups.subjects[case] for group in having for case in group]
        try:
            comparisons[name] = compare_shapes(first, second, subjects, seed=seed)
        except InputError as error:
            notes.append(f"{name} is not compared: {error}")
    return comparisons, tuple(notes)


def _write(study: ShapeStudy, folder: Path, overwrite: bool) -> None:
    for case, fitted in track(study.items(), "writing"):
        if fitted:
            surfaces = {name: (shape.vertices @ FLIP_LPS[:3, :3], shape.faces) for name, shape in fitted.items()}
            with io.atomic.replacing(folder / f"{case}.obj", "mesh", overwrite=overwrite) as temporary:
                write_obj(temporary, surfaces, NO_LEGEND)
    tables = {"shapes.csv": study.rows}
    if study.comparisons:
        tables["comparison.csv"] = study.comparison_rows()
        tables["vertices.csv"] = [
            {"structure": name, "vertex": vertex, "difference_mm": difference, "p": p}
            for name, one in study.comparisons.items()
            for vertex, (difference, p) in enumerate(
                zip(one.difference_mm.tolist(), one.p_vertices.tolist(), strict=True)
            )
        ]
        with io.atomic.replacing(folder / "comparison.png", "picture", overwrite=overwrite) as temporary:
            study.plot().savefig(temporary, dpi=110)
    for name, rows in tables.items():
        first = ("case", "structure", "status", "reason") if name in _SHAPES else ()
        io.tables.write_csv(
            folder / name, rounded(rows), first, kind=(_SHAPES | _COMPARISON)[name], overwrite=overwrite
        )
