// Where the planes cut a case, how large it is drawn, and in which window.
const ZOOM_STEP = 1.25;
const ZOOM_RANGE = [0.2, 16];
const SURROUNDINGS_MM = 25; // shown on each side of a structure, unless that would dwarf it
const [FITTED, WHOLE_RANGE, CUSTOM] = ["fit the structure", "whole range", "custom"];
let scan = null;
let view = null;
let windowChoice = { preset: FITTED, window: null }; // outlasts the case

function redraw() {
  if (!scan) return;
  drawPlanes();
  markProfile();
}

// Open on one of the scan's structures, or with none, on them all.
function frame(structure) {
  const outlines = scan.outlines.filter(({ name }) => name === structure?.name);
  const lengths = outlines.flatMap(({ shape }) => shape.map((size, axis) => (size + 4) * scan.spacing[axis]));
  const ends = scan.shape.map((size, axis) => {
    if (!outlines.length) return [0, size];
    const margin = Math.min(SURROUNDINGS_MM, Math.max(...lengths)) / scan.spacing[axis];
    const low = Math.min(...outlines.map(({ start }) => start[axis]));
    const high = Math.max(...outlines.map(({ start, shape }) => start[axis] + shape[axis]));
    return [Math.max(low - margin, 0), Math.min(high + margin, size)];
  });
  view = {
    structure,
    focus: (structure ?? scan).focus,
    centre: ends.map(([low, high]) => (low + high) / 2),
    extent: ends.map(([low, high], axis) => (high - low) * scan.spacing[axis]),
    zoom: 1,
  };
  byId("structure").selectedIndex = scan.structures.indexOf(structure) + 1;
  showProfile(structure);
  applyWindow();
}

function goTo(voxel) {
  view.focus = voxel.map((index, axis) => clamp(index, 0, scan.shape[axis] - 1));
  redraw();
}

// Go to a voxel, and pan if the zoom hides it.
function reveal(voxel) {
  view.centre = view.centre.map((at, axis) => {
    const reach = view.extent[axis] / scan.spacing[axis] / view.zoom / 2;
    return Math.abs(voxel[axis] - at) > reach ? voxel[axis] : at;
  });
  goTo(voxel);
}

const step = (axis, slices) => goTo(view.focus.with(axis, view.focus[axis] + slices));

function zoomBy(factor, anchor = view.focus.map((index) => index + 0.5)) {
  const zoom = clamp(view.zoom * factor, ...ZOOM_RANGE);
  view.centre = view.centre.map((at, axis) => anchor[axis] + ((at - anchor[axis]) * view.zoom) / zoom);
  view.zoom = zoom;
  redraw();
}

function pan(axis, rightPixels, downPixels) {
  const [down, across] = otherAxes(axis);
  const { a, d } = planes[axis].place;
  view.centre[across] = clamp(view.centre[across] - rightPixels / a, 0, scan.shape[across]);
  view.centre[down] = clamp(view.centre[down] - downPixels / d, 0, scan.shape[down]);
  redraw();
}

function presetWindows() {
  const { ct, levels, window } = scan.grey;
  return { [FITTED]: view.structure?.window ?? window, ...(ct && report.windows), [WHOLE_RANGE]: [levels[0], levels.at(-1)] };
}

function applyWindow() {
  byId("greys").hidden = !scan.grey;
  if (scan.grey) {
    const windows = presetWindows();
    // Only CT has one scale for all scans, so only there does a custom window suit the next case.
    const suits = windowChoice.scale === (scan.grey.ct ? "HU" : scan.grey);
    if (windowChoice.window && suits) windows[CUSTOM] = windowChoice.window;
    const preset = windowChoice.preset in windows ? windowChoice.preset : FITTED;
    byId("preset").replaceChildren(...Object.keys(windows).map((name) => new Option(name, name, false, name === preset)));
    const [black, white] = (view.window = windows[preset]);
    const decimals = clamp(2 - Math.floor(Math.log10(white - black)), 0, 20);
    byId("level").value = Number(((black + white) / 2).toFixed(decimals));
    byId("width").value = Number((white - black).toFixed(decimals));
  }
  redraw();
}

function choosePreset(preset) {
  windowChoice.preset = preset;
  applyWindow();
}

function setWindow(level, width) {
  const window = [level - width / 2, level + width / 2];
  if (window.every(Number.isFinite) && window[1] > window[0]) {
    windowChoice = { preset: CUSTOM, window, scale: scan.grey.ct ? "HU" : scan.grey };
  }
  applyWindow();
}

// Move the level by a share of the width, and multiply the width.
function shiftWindow(share, factor) {
  if (!scan.grey) return;
  const [black, white] = view.window;
  setWindow((black + white) / 2 + share * (white - black), factor * (white - black));
}
