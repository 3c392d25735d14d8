from dataclasses import replace

import pytest

from fastseg import asm
from fastseg.geometry.starts import drawn_start
from fastseg.phantoms.aneurysm import WALL, aneurysm


@pytest.fixture(scope="session")
def cases():
    return [aneurysm(seed) for seed in range(8)]


@pytest.fixture(scope="session")
def start(aneurysm_case):
    return drawn_start(aneurysm_case.labels["aneurysm"])


@pytest.fixture(scope="session")
def learned(asm_model):
    return asm_model.engine


@pytest.fixture(scope="session")
def paper(cases):
    return asm.train(cases, [WALL], replace(asm.PRESETS["paper"], calibration_fits=12), seed=0)
