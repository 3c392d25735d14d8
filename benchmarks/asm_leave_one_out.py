"""The default ASM on synthetic aneurysms, each scored by a model of all the others."""

from benchmarks.asm_common import SCORED_SEEDS, leave_one_out, phantoms, settings_for
from fastseg.asm.training.examples import read_tubes
from fastseg.core.threads import budget
from fastseg.phantoms.aneurysm import WALL


def run(context):
    trials, settings = phantoms(context, SCORED_SEEDS), settings_for(context, "default", calibration_fits=0)
    with budget():
        tubes, direction, _ = read_tubes([trial.case for trial in trials], [WALL], settings)
        return leave_one_out(trials, tubes, direction, settings)
