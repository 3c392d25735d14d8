import pytest

from fastseg import io


@pytest.fixture
def scans(tmp_path, head_case):
    """A folder of three good scans."""
    for name in "abc":
        io.write_image(head_case.image, tmp_path / "scans" / f"{name}.nii.gz")
    return tmp_path / "scans"
