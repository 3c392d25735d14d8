"""The folder in which the manual's examples run."""

import json
import shutil

import numpy as np

from fastseg.demo.examples import ANEURYSM, HEAD
from fastseg.phantoms.dicom import ct_slices, write_slices


def write_markups(path, points):
    controls = [{"position": list(map(float, point))} for point in points]
    path.write_text(json.dumps({"markups": [{"coordinateSystem": "RAS", "controlPoints": controls}]}))
    return path


def fill(folder, aam_model, asm_model):
    heads, tubes = HEAD.cases([*range(6), 100, 101]), ANEURYSM.cases([*range(6), 100, 101])
    HEAD.write(folder / "data/headneck", heads[:6], heads[6:])
    ANEURYSM.write(folder / "data/aneurysm", tubes[:6], tubes[6:])
    aam_model.save(folder / "headneck.h5")
    asm_model.save(folder / "aneurysm.h5")
    shutil.copytree(folder / "data/headneck/imagesTs", folder / "scans")
    shutil.copytree(folder / "data/headneck/labelsTs", folder / "labels")
    write_slices(ct_slices(heads[6].image), folder / "dicom")
    copies = {
        "ct": "headneck/imagesTs/head_100",
        "reference": "headneck/labelsTs/head_100",
        "cta": "aneurysm/imagesTs/aneurysm_100",
        "start": "aneurysm/startsTs/aneurysm_100",
        "cta-reference": "aneurysm/labelsTs/aneurysm_100",
        "follow-up": "aneurysm/labelsTs/aneurysm_101",
    }
    for name, source in copies.items():
        shutil.copy(folder / f"data/{source}.nii.gz", folder / f"{name}.nii.gz")
    (folder / "cases.csv").write_text(
        "case,image,start\nP-001,cta.nii.gz,start.nii.gz\nP-002,cta.nii.gz,clicks.mrk.json\n"
    )

    grid, voxels = tubes[6].image.grid, np.argwhere(tubes[6].labels["aneurysm"].array)
    first, last = voxels[:, 2].min(), voxels[:, 2].max()
    ends = [voxels[voxels[:, 2] == height].mean(axis=0) for height in (first, last)]
    write_markups(folder / "clicks.mrk.json", grid.to_patient(ends))
    write_markups(folder / "points.mrk.json", grid.to_patient(voxels[voxels[:, 2] == (first + last) // 2][[0, -1]]))
    return folder
