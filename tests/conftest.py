from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real scans beside the checkout; tests that need it skip without it."""
    if not SHARED_DATA.is_dir():
        pytest.skip("no real scans beside the checkout")
    return SHARED_DATA


@pytest.fixture(scope="session")
def aam_model():
    """A small `fastseg.Model` of the head phantom's mandible and brainstem."""
    from fastseg.demo.examples import HEAD, TRAINING_SEEDS

    return HEAD.train(HEAD.cases(TRAINING_SEEDS))


@pytest.fixture(scope="session")
def asm_model():
    """A small `fastseg.Model` of the aneurysm phantom's wall and lumen."""
    from fastseg.demo.examples import ANEURYSM, TRAINING_SEEDS

    return ANEURYSM.train(ANEURYSM.cases(TRAINING_SEEDS))


@pytest.fixture(scope="session")
def head_case():
    """A phantom that `aam_model` has not seen."""
    from fastseg.phantoms.head import head

    return head(100)


@pytest.fixture(scope="session")
def aneurysm_case():
    """A phantom that `asm_model` has not seen."""
    from fastseg.phantoms.aneurysm import aneurysm

    return aneurysm(100)


@pytest.fixture(scope="session")
def workspace(tmp_path_factory, aam_model, asm_model):
    """The files that the manual's examples speak of. Copy them before changing anything."""
    from tests.workspace import fill

    return fill(tmp_path_factory.mktemp("workspace"), aam_model, asm_model)
