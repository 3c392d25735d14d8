// A tube's diameters along its centre line. A marker shows where the planes cut it, and moving the marker moves them.
const CHART = { width: 700, height: 130, left: 34, right: 688, top: 8, bottom: 98 };
let markProfile = () => {};

function ticks(largest, most) {
  const size = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200].find((size) => largest / size <= most) ?? largest;
  return Array.from({ length: Math.floor(largest / size) + 1 }, (_, index) => Number((index * size).toFixed(1)));
}

const indexOfLeast = (values) => values.indexOf(Math.min(...values));

function showProfile(structure) {
  markProfile = () => {};
  const hadFocus = byId("profiles").contains(document.activeElement);
  byId("profiles").replaceChildren(...(structure?.profile ? [profileFigure(structure)] : []));
  if (hadFocus) byId("profiles").querySelector(".chart")?.focus({ preventScroll: true });
}

function profileFigure({ name, profile: { along, centres, curves, largest, peak } }) {
  const { width, height, left, right, top, bottom } = CHART;
  const { colour } = scan.outlines.find((outline) => outline.name === name);
  const [length, widest] = [along.at(-1) || 1, 1.15 * Math.max(0.1, ...Object.values(curves).flat())];
  const x = (mm) => left + ((right - left) * mm) / length;
  const y = (mm) => bottom - ((bottom - top) * mm) / widest;
  const lines = {
    perpendicular: stroke(colour, null),
    "in slice": { ...stroke(colour, "1 3"), "stroke-linecap": "round", "stroke-width": 1.5 },
    reference: { ...stroke("#fff", REFERENCE_DASHES), "stroke-width": 1.2 },
  };
  const label = (text, left, top, anchor) => svg("text", { x: left, y: top, "text-anchor": anchor }, text);
  const marker = svg("path", { class: "marker", stroke: "#fde68a", "stroke-width": 1.5 });
  const reading = html("span", { class: "reading" });
  const chart = svg(
    "svg",
    { class: "chart", viewBox: [0, 0, width, height], tabindex: 0, role: "slider", "aria-label": `Diameters of ${name}` },
    ...ticks(widest, 4).flatMap((mm) => [
      svg("path", { d: `M${left} ${y(mm)}H${right}`, stroke: "#2a3441" }),
      label(mm, left - 6, y(mm) + 4, "end"),
    ]),
    ...ticks(length, 10).map((mm) => label(mm, x(mm), bottom + 14, "middle")),
    label("diameter against distance along the centre line (mm)", (left + right) / 2, height - 4, "middle"),
    ...Object.entries(curves).map(([kind, widths]) =>
      svg("polyline", { points: widths.map((mm, index) => [x(along[index]), y(mm)]).join(" "), ...lines[kind] }),
    ),
    svg("circle", { cx: x(along[peak]), cy: y(curves.perpendicular[peak]), r: 3.5, fill: colour }),
    marker,
  );

  let marked = peak;
  markProfile = () => {
    const distances = centres.map((centre) => Math.hypot(...centre.map((at, axis) => (at - view.focus[axis]) * scan.spacing[axis])));
    // Several points of the line may lie in one voxel, and the marker stays on the one that was chosen.
    if (distances[marked] > Math.min(...distances)) marked = indexOfLeast(distances);
    marker.setAttribute("d", `M${x(along[marked])} ${top}V${bottom}`);
    chart.ariaValueNow = along[marked];
    chart.ariaValueText = reading.textContent = `here ${curves.perpendicular[marked].toFixed(1)} mm`;
  };
  const mark = (index) => reveal(centres[(marked = clamp(index, 0, centres.length - 1))]);
  chart.onclick = (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse()).x;
    mark(indexOfLeast(along.map((mm) => Math.abs(x(mm) - at))));
  };
  chart.onkeydown = (event) => {
    const index = { ArrowLeft: marked - 1, ArrowRight: marked + 1, Home: 0, End: Infinity, Enter: peak }[event.key];
    if (index === undefined || event.altKey) return;
    event.preventDefault();
    mark(index);
  };
  const keys = Object.entries(largest).map(([kind, mm]) =>
    html("span", { class: "key" }, swatch(lines[kind]), `${kind} ${mm.toFixed(1)} mm`),
  );
  return html("figure", {}, html("figcaption", {}, html("strong", {}, name), ...keys, reading), chart);
}
