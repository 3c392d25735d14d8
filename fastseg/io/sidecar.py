"""The file that names the label values of a folder's masks, since editors drop a mask's own table when they save it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from fastseg.io.atomic import replacing
from fastseg.io.source import PathLike, reading
from fastseg.io.suffixes import case_name

SIDECAR = "fastseg-labels.json"


def write_sidecar(
    folder: PathLike, names: Mapping[int, str], masks: Iterable[PathLike], *, overwrite: bool = False
) -> Path:
    """Record what the label values mean in some of a folder's files.

    Parameters
    ----------
    folder : path
        The folder that holds the masks.
    names : mapping
        From label value to structure name.
    masks : iterable of paths
        All the files that these names apply to. They also apply to a file of the same case in another format.
    overwrite : bool
        Also replace a sidecar that has been edited.

    Returns
    -------
    Path
        The sidecar.
    """
    path = Path(folder) / SIDECAR
    content = {"labels": dict(sorted(names.items())), "cases": sorted(set(map(case_name, masks)))}
    with replacing(path, "names file", overwrite=overwrite) as temporary:
        temporary.write_text(json.dumps(content, indent=1) + "\n")
    return path


def sidecar_names(mask: Path) -> dict[int, str]:
    """The names that the sidecar beside a mask gives its values; none if it does not list the case."""
    path = mask.with_name(SIDECAR)
    if not path.is_file():
        return {}
    with reading(path, "file of label names"):
        content = json.loads(path.read_bytes())
        if case_name(mask) not in content["cases"]:
            return {}
        return {int(value): str(name) for value, name in content["labels"].items()}
