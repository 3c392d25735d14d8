"""The panel's widgets and their layout. `panel` gives them their actions."""

from __future__ import annotations

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractItemView,
    QButtonGroup,
    QComboBox,
    QGridLayout,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QSpinBox,
    QTableWidget,
    QVBoxLayout,
    QWidget,
)

from fastseg.napari.session import BOUNDARY, INSIDE, OUTSIDE, START
from fastseg.views.preview import PLANES

LOOK, PAINT, ERASE = "look", "paint", "erase"
TOOLS = {
    LOOK: "Drag to pan, scroll to zoom, and scroll with Ctrl to change the slice.",
    START: "Click in each end of the tube. More clicks between them guide its course.",
    PAINT: "Drag to paint the chosen structure.",
    ERASE: "Drag to erase.",
    BOUNDARY: "Click where the boundary should pass.",
    INSIDE: "Click on a part that was missed.",
    OUTSIDE: "Click on a part that should be left out.",
}
"""Each tool, and what to do with it."""


class Controls:
    """Fills `panel` with widgets."""

    def __init__(self, panel: QWidget) -> None:
        self.open_file, self.open_labels = QPushButton("Scan…"), QPushButton("Labels…")
        self.open_folder = QPushButton("Folder…", toolTip="A DICOM series, or the output folder of a batch")
        self.series = QLineEdit(placeholderText="DICOM series, if a folder has several")
        self.previous, self.cases, self.next = QPushButton("Previous"), _choice(), QPushButton("Next")
        self.batch = _row(self.previous, self.cases, self.next, stretch=self.cases)
        self.models, self.browse = _choice("Choose a model"), QPushButton("File…")
        self.segment = QPushButton("Segment")

        self.planes = [QPushButton(plane.title()) for plane, *_ in PLANES]
        self.windows, self.volume = _choice(), QSpinBox(toolTip="The frame or channel on show", keyboardTracking=False)
        self.tools = {name: QPushButton(name.title(), checkable=True, toolTip=hint) for name, hint in TOOLS.items()}
        self.tool_group, tools = QButtonGroup(panel), QWidget()
        grid = QGridLayout(tools)
        grid.setContentsMargins(0, 0, 0, 0)
        for index, button in enumerate(self.tools.values()):
            self.tool_group.addButton(button)
            grid.addWidget(button, *divmod(index, 4))
        self.tools[LOOK].setChecked(True)
        self.structures = _choice()
        self.undo, self.redo = QPushButton("Undo", toolTip="Ctrl+Z"), QPushButton("Redo", toolTip="Ctrl+Shift+Z")

        self.hint, self.status, self.message = _text(), _text(), _text()
        self.busy = QProgressBar(maximum=0, textVisible=False, maximumHeight=4, visible=False)
        self.table = _table("Structure", "Volume\n(mL)", "Largest\ndiameter (mm)")
        self.save, self.save_as = QPushButton("Save"), QPushButton("Save as…")
        self.add_case = QPushButton("Add to training set…")

        column = QVBoxLayout(panel)
        for widget in (
            *(_heading("Open"), _row(self.open_file, self.open_folder, self.open_labels), self.series, self.batch),
            *(_heading("Model"), _row(self.models, self.browse, self.segment, stretch=self.models)),
            *(_heading("View"), _row(*self.planes), _row(self.windows, self.volume, stretch=self.windows)),
            *(_heading("Edit"), tools, _row(self.structures, self.undo, self.redo, stretch=self.structures), self.hint),
            *(_heading("Result"), self.status, self.table, self.message, self.busy),
            _row(self.save, self.save_as, self.add_case),
        ):
            column.addWidget(widget)
        panel.setStyleSheet("QPushButton:checked { background-color: #1d6fa5; }")

    @property
    def tool(self) -> str:
        return next(name for name, button in self.tools.items() if button.isChecked())


def _choice(placeholder: str = "") -> QComboBox:
    """Long names must not widen the panel."""
    policy = QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
    return QComboBox(placeholderText=placeholder, sizeAdjustPolicy=policy, minimumContentsLength=8)


def _text() -> QLabel:
    """Qt would otherwise take a name that looks like markup for rich text."""
    selectable = Qt.TextInteractionFlag.TextSelectableByMouse
    label = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText, textInteractionFlags=selectable)
    label.setMinimumWidth(1)
    return label


def _heading(text: str) -> QLabel:
    return QLabel(f"<b>{text}</b>")


def _row(*widgets: QWidget, stretch: QWidget | None = None) -> QWidget:
    row = QWidget()
    layout = QHBoxLayout(row)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget, widget is stretch)
    return row


def _table(*titles: str) -> QTableWidget:
    table = QTableWidget(0, len(titles), toolTip="Click a structure to go to it, or to a tube's widest place")
    table.setHorizontalHeaderLabels(titles)
    table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
    table.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
    table.verticalHeader().hide()
    table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    return table
