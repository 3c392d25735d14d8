from tests.store.stored_names import MARK, PAGE, listing


def test_the_schemas_store_the_names_and_types_that_the_specification_lists():
    assert listing() == PAGE.read_text("utf-8").partition(MARK)[2], (
        "The file format has changed. If that is meant, migrate older files in fastseg/store/migrations/, and run"
        " `python -m tests.store.stored_names`."
    )
