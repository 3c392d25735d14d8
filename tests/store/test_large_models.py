from dataclasses import dataclass
from pathlib import Path

import h5py
import pytest

import fastseg
from fastseg import ModelError, Structure, store
from fastseg.store.schema import flatten, stored_as
from fastseg.store.tree import MAX_ITEMS
from tests.store.test_store import DATA, PROVENANCE, decode, edited

ONE_STRUCTURE = Path(__file__).parents[1] / "fixtures" / "format1" / "aam" / "model.h5"


def count_items(item):
    children = item.values() if isinstance(item, dict) else [len(item), *item] if isinstance(item, list) else []
    return 1 + sum(map(count_items, children))


def test_the_limit_on_items_leaves_room_for_200_structures_with_a_network_each():
    engine = fastseg.load(ONE_STRUCTURE).engine
    assert 200 * count_items(flatten(engine, stored_as(type(engine)))) < MAX_ITEMS


@dataclass(frozen=True)
class Named:
    structures: tuple[Structure, ...]


def test_hundreds_of_structures_keep_their_order():
    model = Named(tuple(Structure(f"part {value}", value) for value in range(1, 301)))
    data = store.encode(PROVENANCE, model)
    assert store.outline(data)[1] == model.structures and store.decode(data, Named) == model


def test_groups_that_are_linked_many_times_over_are_refused(monkeypatch):
    def doubling(file: h5py.File):
        group = file["model"]
        for _ in range(25):
            group["right"] = group = group.create_group("left")

    monkeypatch.setattr("fastseg.store.tree.MAX_ITEMS", 500)
    with pytest.raises(ModelError, match="more than 500 items"):
        decode(store.seal.sealed(edited(DATA, doubling)))
