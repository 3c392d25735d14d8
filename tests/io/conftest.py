import warnings

import pytest


@pytest.fixture(autouse=True)
def silent(capfd, caplog):
    """No reader or writer may print or warn."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    assert [str(one.message) for one in caught if "fastseg/" in one.filename or "pydicom" in one.filename] == []
    assert [record.message for record in caplog.get_records("call") if record.name == "pydicom"] == []
    assert tuple(capfd.readouterr()) == ("", "")
