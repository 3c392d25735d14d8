// The chosen row: its name, verdict and figures, and the controls round its pictures.
const REFERENCE = Symbol("reference");
const unticked = new Set(); // contours that stay hidden from case to case, by name
let shownRow = null;
let wantedStructure = null;
let contoursOff = false;
let displaced = null; // the control that had the focus when the pictures went

const isShown = ({ name, reference }) => !contoursOff && !unticked.has(reference ? REFERENCE : name);

function clearPictures(message) {
  if (byId("pictures").contains(document.activeElement)) displaced = document.activeElement;
  scan = null;
  byId("pictures").hidden = true;
  byId("message").textContent = message;
}

// With no row, the viewer is emptied and shows `message`.
function showRow(row, structure, message) {
  const { case: name, structure: own, variant, status, reason, ...figures } = row?.values ?? {};
  byId("name").textContent = [name, own, variant].filter(Boolean).join(" · ");
  byId("status").replaceChildren(...(status ? [badge(status)] : []));
  byId("reason").textContent = reason ?? "";
  byId("figures").replaceChildren(
    ...Object.entries(figures)
      .filter(([, value]) => value !== null)
      .map(([column, value]) => html("div", {}, html("dt", {}, heading(column)), html("dd", {}, format(value, column)))),
  );
  const [before, structureBefore] = [shownRow, wantedStructure];
  [shownRow, wantedStructure] = [row, structure];
  showReview();
  if (row?.picture && row.picture === before?.picture) {
    if (scan && (row !== before || structure !== structureBefore)) frameWanted();
    return;
  }
  clearPictures(row ? (row.picture ? "" : "This case has no pictures.") : message);
  const missing = `The pictures were not found: keep ${report.folderName} beside this page.`;
  loadCase(row?.picture, showScan, () => clearPictures(missing));
}

function showReview() {
  byId("review").hidden = !shownRow;
  if (!shownRow) return;
  for (const verdict of ["accepted", "rejected"]) byId(verdict).ariaPressed = verdictOf(shownRow) === verdict;
  byId("outdated").hidden = !isOutdated(shownRow);
  if (byId("note").value !== noteOf(shownRow)) byId("note").value = noteOf(shownRow);
}

function frameWanted() {
  const structure = scan.structures.find(({ name }) => name === wantedStructure);
  const notes = [
    scan.grey ? "" : "No scan was given, so only the contours are shown.",
    wantedStructure && !structure ? `There is no contour of ${wantedStructure} to show.` : "",
  ];
  byId("message").textContent = notes.join(" ").trim();
  frame(structure);
}

function contourBox(key, name, line) {
  const box = html("input", { type: "checkbox", checked: unticked.has(key) ? null : "" });
  box.contour = key;
  box.onchange = () => {
    unticked[box.checked ? "delete" : "add"](key);
    contoursOff = false;
    redraw();
  };
  return html("label", {}, box, swatch(line), name);
}

function showScan(content) {
  scan = content;
  const firsts = scan.structures.map(({ name }) => scan.outlines.find((outline) => outline.name === name));
  const hasReference = scan.outlines.some((outline) => outline.reference);
  byId("legend").replaceChildren(
    ...firsts.filter(({ reference }) => !reference).map(({ name, colour }) => contourBox(name, name, stroke(colour, null))),
    ...(hasReference ? [contourBox(REFERENCE, "reference", stroke("#fff", REFERENCE_DASHES))] : []),
  );
  byId("structure").replaceChildren(new Option("all structures"), ...scan.structures.map(({ name }) => new Option(name)));
  byId("pictures").hidden = false;
  frameWanted();
  restoreFocus();
}

// The contour boxes and the profile are made anew for each case, so the focus goes to their successors.
function restoreFocus() {
  const successors = [...byId("legend").querySelectorAll("input"), ...byId("profiles").querySelectorAll(".chart")];
  const control = displaced?.isConnected ? displaced : successors.find(({ contour }) => contour === displaced?.contour);
  if (displaced && document.activeElement === document.body) control?.focus({ preventScroll: true });
  displaced = null;
}

function cycle(select) {
  select.selectedIndex = (select.selectedIndex + 1) % select.length;
  select.dispatchEvent(new Event("change"));
}

function resetView() {
  windowChoice.preset = FITTED;
  frame(view.structure);
}

byId("structure").onchange = (event) => frame(scan.structures[event.target.selectedIndex - 1]);
byId("preset").onchange = (event) => choosePreset(event.target.value);
byId("level").onchange = byId("width").onchange = () => scan && setWindow(byId("level").valueAsNumber, byId("width").valueAsNumber);
byId("larger").onclick = () => zoomBy(ZOOM_STEP);
byId("smaller").onclick = () => zoomBy(1 / ZOOM_STEP);
byId("reset").onclick = resetView;
const resizing = new ResizeObserver(redraw);
for (const { canvas } of planes) resizing.observe(canvas);
enlarge(0);
