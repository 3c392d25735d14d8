// The three planes, and what the pointer does in them.
const WHEEL_PIXELS = 100; // to a slice: about one notch of a mouse, and a short stroke on a trackpad
const WHEEL_UNITS = [1, WHEEL_PIXELS / 3, WHEEL_PIXELS]; // a wheel may count pixels, lines or pages
const DRAG_PIXELS = 4; // a shorter drag is a click
const WINDOW_PIXELS = 200; // a drag this long moves the level by a width, or multiplies the width by e
let activeAxis = 0;

const planes = report.planes.map(([name], axis) => {
  const canvas = html("canvas", { role: "img", "aria-label": `${name} plane`, oncontextmenu: () => false });
  const slider = html("input", { type: "range", min: 0, "aria-label": `${name} slice` });
  const number = html("span", { class: "slice" });
  const title = html("button", { title: "Enlarge this plane", onclick: () => enlarge(axis) }, name);
  const figure = html("figure", {}, html("div", { class: "frame" }, canvas), html("figcaption", {}, title, slider, number));
  slider.oninput = () => step(axis, slider.valueAsNumber - view.focus[axis]);
  canvas.ondblclick = () => enlarge(axis);
  figure.addEventListener("focusin", () => activate(axis));
  figure.onpointermove = () => activate(axis);
  followWheel(canvas, axis);
  followDrags(canvas, axis);
  byId("planes").append(figure);
  return { figure, canvas, slider, number, place: null };
});

function activate(axis) {
  activeAxis = axis;
  planes.forEach(({ figure }, other) => figure.classList.toggle("active", other === axis));
}

function enlarge(axis) {
  planes.forEach(({ figure }, other) => figure.classList.toggle("large", other === axis));
  activate(axis);
}

// `point`, with the place under the pointer on the two axes that the plane shows.
function underPointer(event, axis, point) {
  const { x, y } = planes[axis].place.inverse().transformPoint({ x: event.offsetX, y: event.offsetY });
  const [down, across] = otherAxes(axis);
  return point.with(down, y).with(across, x);
}

function followWheel(canvas, axis) {
  let owed = 0;
  canvas.onwheel = (event) => {
    event.preventDefault();
    const notches = (event.deltaY * WHEEL_UNITS[event.deltaMode]) / WHEEL_PIXELS;
    if (event.ctrlKey || event.metaKey) return zoomBy(ZOOM_STEP ** -notches, underPointer(event, axis, view.centre));
    owed += notches;
    const slices = Math.round(owed);
    owed -= slices;
    if (slices) step(axis, slices);
  };
}

function followDrags(canvas, axis) {
  let drag = null;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    drag = { x: event.clientX, y: event.clientY, moved: false, windowing: event.shiftKey || event.button === 2 };
  };
  canvas.onpointermove = (event) => {
    if (!drag || !scan) return;
    const [right, down] = [event.clientX - drag.x, event.clientY - drag.y];
    if (!drag.moved && Math.hypot(right, down) < DRAG_PIXELS) return;
    Object.assign(drag, { x: event.clientX, y: event.clientY, moved: true });
    if (drag.windowing) shiftWindow(down / WINDOW_PIXELS, Math.exp(right / WINDOW_PIXELS));
    else pan(axis, right, down);
  };
  canvas.onpointerup = (event) => {
    if (scan && drag && !drag.moved && !drag.windowing) goTo(underPointer(event, axis, view.focus).map(Math.floor));
  };
  canvas.onlostpointercapture = () => (drag = null);
}

function drawPlanes() {
  const outlines = scan.outlines.filter(isShown);
  planes.forEach((plane, axis) => {
    const [first, stride] = scan.slices[axis];
    const slice = `slice ${first + stride * view.focus[axis]}`;
    Object.assign(plane.slider, { max: scan.shape[axis] - 1, value: view.focus[axis], ariaValueText: slice });
    plane.number.textContent = slice;
    plane.place = drawPlane(plane.canvas, axis, scan, view, outlines);
  });
}
