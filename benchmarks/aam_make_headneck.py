"""Train the built-in head and neck model: `python -m benchmarks.aam_make_headneck DATA/headneck`."""

import sys
from pathlib import Path

import fastseg
from benchmarks.aam_common import read_cases

TARGET = Path(fastseg.__file__).parent / "builtin" / "headneck.h5"
SETTINGS = {"modes": 20}  # keeps the file under 5 MB, and too few modes to rebuild a training scan
DESCRIPTION = (
    "53 head and neck CT scans of OpenKBP (Babier et al., Med Phys 48:5549, 2021; MIT licence), with the publisher's"
    " contours. Their voxels are coarse, about 4.7 × 4.7 × 3 mm, so on a finer scan the masks are drafts: smooth, and"
    " without fine detail. For research only."
)

if __name__ == "__main__":
    cases = [case for split in ("Tr", "Ts") for case in read_cases(Path(sys.argv[1]), split)]
    model = fastseg.train("aam", cases, settings=SETTINGS, description=DESCRIPTION, progress=True)
    model.save(TARGET, overwrite=True)
    print(model.describe())
