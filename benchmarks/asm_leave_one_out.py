"""The default ASM on synthetic aneurysms, each scored by a model of all the others."""

from benchmarks.asm_common import SCORED_SEEDS, leave_one_out, phantoms, settings_for


def run(context):
    return leave_one_out(phantoms(context, SCORED_SEEDS), settings_for(context, "default", calibration_fits=0))
