import numpy as np

from fastseg.network import memory
from fastseg.network.memory import aligned


def test_memory_is_used_again_only_when_no_view_of_it_is_left(monkeypatch):
    monkeypatch.setattr(memory, "_spares", {})
    first = aligned(300, 1000)
    address, view = first.ctypes.data, first[5:, ::2].T
    del first
    second = aligned(300, 1000)
    assert address % 64 == 0 and not np.shares_memory(second, view)
    del view
    assert aligned(290, 1000).ctypes.data == address


def test_no_more_than_the_limit_is_kept(monkeypatch):
    monkeypatch.setattr(memory, "KEPT_VALUES", 2**20)
    [aligned(2**18) for _ in range(11)]
    assert 0 < sum(len(room) for rooms in memory._spares.values() for room in rooms) <= 2**20
