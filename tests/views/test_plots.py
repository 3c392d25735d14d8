import numpy as np
import pytest

from fastseg import InputError
from fastseg.views.plots import plot_overlay, plot_parts
from tests.analysis.shapes import boxes


def test_the_overlay_has_both_contours_in_three_planes():
    masks = boxes(((2, 2, 2), (10, 10, 6)), names=[r"_$\odd$"])
    figure = plot_overlay(masks.labels, masks, boxes(((4, 2, 2), (12, 10, 6))))
    assert [len(axes.collections) for axes in figure.axes] == [2, 2, 2]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [r"_$\odd$", "reference"]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_the_overlay_refuses_another_grid():
    with pytest.raises(InputError, match="one grid"):
        plot_overlay(boxes(shape=(5, 5, 5)).labels, boxes())


@pytest.mark.parametrize("model", ["asm_model", "aam_model"])
def test_modes_move_the_outer_panels_only(model, request):
    panels = request.getfixturevalue(model).plot_modes(2).axes[:6]
    moved = [np.max(axes.collections[-1].get_array()) > 0.1 for axes in panels]
    assert moved == [True, False, True] * 2


def test_every_arc_of_the_parts_graph_is_drawn(aam_model):
    from fastseg.aam import parts_graph

    _, arcs = parts_graph(aam_model.engine)
    assert [len(axes.lines) for axes in plot_parts(aam_model.engine).axes] == [len(arcs)] * 3
