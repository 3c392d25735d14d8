"""The plugin in a real napari window on a virtual screen, driven by mouse and key events."""

import threading
from contextlib import contextmanager
from importlib.resources import files

import numpy as np
import pytest

import fastseg
from benchmarks import screen
from fastseg import io
from fastseg.core.palette import colour
from fastseg.core.volume import Volume

pytestmark = pytest.mark.skipif(not screen.available(), reason="needs napari, and Xvfb on PATH")


@pytest.fixture(scope="module")
def panel():
    """One window serves all tests, as it serves a user for many scans. It is opened as `fastseg view` opens it."""
    screen.start()
    import napari
    from npe2 import PluginManager, PluginManifest

    from fastseg.cli import main
    from fastseg.napari.panel import Panel

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(napari, "run", lambda: None)
        assert main(["view", "--threads", "1"]) == 0
    (opened,) = (widget for widget in napari.current_viewer().window.dock_widgets.values() if isinstance(widget, Panel))
    manifest = PluginManifest.from_file(files("fastseg.napari") / "napari.yaml")
    manifest.validate_imports()
    if "fastseg" not in PluginManager.instance():  # a checkout that is not installed has no entry point
        PluginManager.instance().register(manifest)
    yield opened
    opened.viewer.close()


@pytest.fixture(autouse=True)
def _afresh(panel):
    yield
    screen.settle(panel)
    if panel.editor:
        panel.editor.session.mark_saved()
    panel.controls.models.setCurrentIndex(-1)
    screen.click(panel.controls.tools["look"])


@contextmanager
def answering(*answers):
    """Answer the dialogs that the block opens: with a path or text to type, or a button to press."""
    from qtpy.QtCore import Qt, QTimer
    from qtpy.QtTest import QTest
    from qtpy.QtWidgets import QApplication, QLineEdit, QMessageBox

    left, timer = list(answers), QTimer()

    def answer():
        dialog = QApplication.activeModalWidget()
        if isinstance(dialog, QMessageBox):
            screen.click(dialog.button(getattr(QMessageBox.StandardButton, left.pop(0))))
        elif dialog:
            line = dialog.findChild(QLineEdit)
            line.setText(str(left.pop(0)))
            QTest.keyClick(line, Qt.Key.Key_Return)

    timer.timeout.connect(answer)
    timer.start(20)
    yield
    timer.stop()
    assert not left


def press(panel, button, *answers):
    with answering(*answers):
        screen.click(button)
        screen.settle(panel)


def opened(panel, path, image, model=None):
    io.write_image(image, path)
    panel.open(path)
    screen.settle(panel)
    if model:
        panel.add_model(model)
        screen.settle(panel)
    assert not panel.controls.message.text()
    return panel.editor


def drag(panel, point, pixels=30):
    from qtpy.QtCore import QPoint, Qt
    from qtpy.QtTest import QTest

    canvas, start = screen.canvas_of(panel), screen.pixel_of(panel, point)
    QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=start)
    QTest.mouseMove(canvas, start + QPoint(pixels, 0))
    QTest.qWait(30)
    QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=start + QPoint(pixels, 0))
    screen.settle(panel)


def drawn(panel):
    """The label map on the canvas, on the scan's own grid."""
    from fastseg.napari.display import turned

    image = panel.editor.session.image
    array = np.zeros(image.shape, np.uint8)
    turned(array, image.grid).array[...] = panel.editor.layers.labels.data
    return array


def table(panel):
    cells = panel.controls.table
    return {cells.item(row, 0).text(): [cells.item(row, at).text() for at in (1, 2)] for row in range(cells.rowCount())}


def test_a_dropped_scan_has_the_right_sides_aspect_and_window(panel, tmp_path):
    array = np.full((60, 60, 15), -100, np.int16)
    array[40:56, 40:56, 10:14] = 400  # a cube of 16 mm, to the patient's right, front and top
    scan = Volume(array, np.diag([1.0, 1, 4, 1]))
    (path,) = io.write_image(scan.aligned_to(np.array([[0, -1, 0], [0, 0, 1], [1, 0, 0]])), tmp_path / "a.nrrd")
    panel.viewer.open(path, plugin="fastseg")
    screen.settle(panel)
    assert [layer.name for layer in panel.viewer.layers] == ["a", "masks", "clicks"]
    assert panel.editor.layers.image.contrast_limits == [-160, 240]

    panel.editor.layers.cut_at(scan.grid.to_patient([48, 48, 12]))
    for button, top in zip(panel.controls.planes, ("anterior", "superior", "superior"), strict=True):
        press(panel, button)
        assert f"top: {top}" in panel.viewer.canvas.overlays.text.text
        picture = panel.viewer.screenshot(flash=False)[..., 0]
        rows, columns = np.nonzero(picture[: len(picture) * 2 // 3] > 160)
        assert rows.max() < picture.shape[0] / 2
        assert columns.max() < picture.shape[1] / 2
        assert np.ptp(rows) == pytest.approx(np.ptp(columns), rel=0.1)


def test_two_clicks_outline_a_tube_and_a_third_corrects_it(panel, tmp_path, asm_model, aneurysm_case):
    from qtpy.QtCore import Qt
    from qtpy.QtTest import QTest

    image, truth = aneurysm_case.image, aneurysm_case.labels.labels.array > 0
    editor = opened(panel, tmp_path / "a.nii", image, asm_model)
    assert panel.controls.tool == "start"
    drag(panel, image.grid.to_patient([40, 40, 9]))
    assert not editor.state.clicks
    ends = np.flatnonzero(truth.any(axis=(0, 1)))[[0, -1]]
    points = [image.grid.to_patient([*np.argwhere(truth[:, :, k]).mean(axis=0).round(), k]) for k in ends]
    for point in points:
        screen.click_with(panel, "start", point)
    screen.settle(panel)
    clicked = np.array([click.point for click in editor.state.clicks])
    np.testing.assert_allclose(clicked, points, atol=0.5)
    result = asm_model.segment(editor.session.image, start=clicked)
    np.testing.assert_array_equal(drawn(panel), result.labels.array)
    name, wall = next(iter(fastseg.measure(result.masks).items()))
    widths = wall.tube.perpendicular
    assert table(panel)[name] == [f"{wall.volume_ml:.1f}", f"{widths.largest_mm:.1f}"]
    assert result.status in panel.controls.status.text()

    screen.click_with(panel, "boundary", widths.position + np.array([widths.largest_mm / 2 + 3, 0, 0]))
    screen.settle(panel)
    corrected = drawn(panel)
    assert np.count_nonzero(corrected) > np.count_nonzero(result.labels.array)
    QTest.keyClick(screen.canvas_of(panel), Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    screen.settle(panel)
    np.testing.assert_array_equal(drawn(panel), result.labels.array)
    assert len(editor.layers.clicks.data) == 2
    press(panel, panel.controls.redo)
    np.testing.assert_array_equal(drawn(panel), corrected)


def test_each_kind_of_point_reaches_the_model_off_the_interfaces_thread(
    panel, tmp_path, monkeypatch, aam_model, head_case
):
    calls, release = [], threading.Event()

    def correct(model, result, points, structure, *, inside, outside, frame):
        assert release.wait(30)
        calls.append(([kind is not None for kind in (points, inside, outside)], structure))
        return result

    opened(panel, tmp_path / "a.nii", head_case.image, aam_model)
    monkeypatch.setattr(fastseg.Model, "correct", correct)
    cells = panel.controls.table
    screen.click(cells.viewport(), cells.visualItemRect(cells.item(1, 0)).center())
    for tool in ("boundary", "inside", "outside"):
        screen.click_with(panel, tool, head_case.image.grid.to_patient([20, 20, 20]))
    assert (len(panel.editor.layers.clicks.data), calls) == (3, [])
    assert not panel.controls.open_file.isEnabled()
    release.set()
    screen.settle(panel)
    assert calls == [(kinds, "brainstem") for kinds in np.eye(3, dtype=bool).tolist()]


def test_paint_is_undone_saved_and_never_lost_unasked(panel, tmp_path, aam_model, head_case):
    editor = opened(panel, tmp_path / "a.nii", head_case.image, aam_model)
    before, corner = drawn(panel), head_case.image.grid.to_patient([12, 12, 5])
    screen.click(panel.controls.tools["paint"])
    drag(panel, corner)
    after = drawn(panel)
    assert (before[12, 12, 5], after[12, 12, 5]) == (0, 1)
    assert "edited, not saved" in panel.controls.status.text()
    press(panel, panel.controls.undo)
    np.testing.assert_array_equal(drawn(panel), before)
    press(panel, panel.controls.redo)

    press(panel, panel.controls.open_file, tmp_path / "a.nii", "Cancel")
    with answering("Cancel"):
        panel.window().windowHandle().close()
    assert panel.editor is editor
    assert panel.isVisible()
    press(panel, panel.controls.save_as, tmp_path / "a.nii", "Yes")
    assert "is an input" in panel.controls.message.text()
    (tmp_path / "mine.nii.gz").write_text("mine")
    press(panel, panel.controls.save_as, tmp_path / "mine", "Cancel")
    assert (tmp_path / "mine.nii.gz").read_text() == "mine"
    press(panel, panel.controls.save, tmp_path / "a.seg.nrrd")
    np.testing.assert_array_equal(io.read_labels(tmp_path / "a.seg.nrrd", head_case.image.grid).labels.array, after)
    assert "not saved" not in panel.controls.status.text()

    (tmp_path / "set").mkdir()
    press(panel, panel.controls.add_case, tmp_path / "set", "first")
    screen.click(panel.controls.tools["erase"])
    drag(panel, corner)
    press(panel, panel.controls.add_case, tmp_path / "set", "first", "Yes")
    (case,) = fastseg.read_dataset(tmp_path / "set")
    np.testing.assert_array_equal(case.labels.labels.array, before)


def test_a_batch_opens_with_its_doubtful_cases_first(panel, tmp_path, aam_model, head_case):
    io.write_image(head_case.image, tmp_path / "scans" / "a.nii")
    (tmp_path / "scans" / "b.nii").write_text("damaged")
    fastseg.segment_batch(aam_model, tmp_path / "scans", tmp_path / "out", jobs=1, threads=1)
    press(panel, panel.controls.open_folder, tmp_path / "out")
    assert panel.controls.cases.currentText() == "1/2  b  (failed)"
    assert "b.nii" in panel.controls.message.text()
    assert not any(layer.data.any() for layer in panel.viewer.layers)

    press(panel, panel.controls.next)
    mask = tmp_path / "out" / "a.nii.gz"
    np.testing.assert_array_equal(drawn(panel), io.read_image(mask).array)
    assert not panel.controls.next.isEnabled()
    screen.click(panel.controls.tools["paint"])
    drag(panel, head_case.image.grid.to_patient([12, 12, 5]))
    press(panel, panel.controls.save)
    assert io.read_image(mask).array[12, 12, 5] == 1


def test_each_frame_of_a_time_series_has_its_own_masks(panel, tmp_path, aam_model, head_case):
    image = head_case.image
    frames = Volume.stacked([image, Volume(np.roll(image.array, 4, 0), image.affine)], "frames")
    opened(panel, tmp_path / "cine.nii", frames, aam_model)
    first = drawn(panel)
    panel.controls.volume.stepUp()
    screen.click(panel.controls.tools["paint"])
    drag(panel, image.grid.to_patient([12, 12, 5]))
    press(panel, panel.controls.save, tmp_path / "masks.nii")
    saved = [masks.labels.array for masks in io.read_label_frames(tmp_path / "masks.nii")]
    np.testing.assert_array_equal(saved, [first, drawn(panel)])
    assert [frame[12, 12, 5] for frame in saved] == [0, 1]


def test_labels_with_large_values_are_painted_and_leave_no_trace_on_the_next_scan(panel, tmp_path):
    image = Volume(np.arange(8000.0).reshape(20, 20, 20), np.eye(4))
    opened(panel, tmp_path / "a.nii", image)
    io.write_image(Volume((image.array < 2000) * np.uint16(300), image.affine), tmp_path / "labels.nii")
    press(panel, panel.controls.open_labels, tmp_path / "labels.nii")
    screen.click(panel.controls.tools["paint"])
    drag(panel, [15, 15, 15])
    assert panel.editor.masks["label_300"].array[15, 15, 15]
    np.testing.assert_allclose(panel.editor.layers.labels.get_color(300)[:3], colour(300), atol=1e-3)
    press(panel, panel.controls.save, "Yes")
    assert not opened(panel, tmp_path / "b.nii", image).masks


def test_a_panel_from_the_menu_offers_built_in_models_and_lets_go_when_closed(
    panel, tmp_path, monkeypatch, aam_model, head_case
):
    from qtpy.QtCore import Qt
    from qtpy.QtTest import QTest

    aam_model.save(tmp_path / "head.h5")
    monkeypatch.setattr("fastseg.model.BUILTIN", tmp_path)
    window, callbacks = panel.viewer.window, list(panel.viewer.mouse_drag_callbacks)
    _, second = window.add_plugin_dock_widget("fastseg", "Segment and correct")
    opened(second, tmp_path / "a.nii", head_case.image)
    QTest.keyClick(second.controls.models, Qt.Key.Key_Down)
    screen.settle(second)
    assert list(table(second)) == ["mandible", "brainstem"]
    assert panel.viewer.mouse_drag_callbacks != callbacks
    window.remove_dock_widget(second)
    assert panel.viewer.mouse_drag_callbacks == callbacks
