// A tube's diameters along its centre line. A click goes to that place in the planes.
function ticks(largest) {
  const step = [1, 2, 5, 10, 20, 50, 100, 200].find((size) => largest / size <= 6) ?? largest;
  return Array.from({ length: Math.floor(largest / step) + 1 }, (_, index) => index * step);
}

function profileChart({ name, colour, along, centres, curves }, goTo) {
  const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [440, 170, 34, 428, 8, 136];
  const [length, widest] = [along.at(-1) || 1, 1.15 * Math.max(1, ...Object.values(curves).flat())];
  const x = (mm) => LEFT + ((RIGHT - LEFT) * mm) / length;
  const y = (mm) => BOTTOM - ((BOTTOM - TOP) * mm) / widest;
  const lines = {
    perpendicular: stroke(colour, null),
    "in slice": { ...stroke(colour, "1 3"), "stroke-linecap": "round", "stroke-width": 1.5 },
    reference: { ...stroke("#fff", REFERENCE_DASHES), "stroke-width": 1.2 },
  };
  const label = (text, left, top, anchor) => svg("text", { x: left, y: top, "text-anchor": anchor }, text);
  const peak = curves.perpendicular.indexOf(Math.max(...curves.perpendicular));
  const chart = svg(
    "svg",
    { class: "chart", viewBox: [0, 0, WIDTH, HEIGHT], role: "img", "aria-label": `Diameters of ${name}` },
    ...ticks(widest).flatMap((mm) => [
      svg("path", { d: `M${LEFT} ${y(mm)}H${RIGHT}`, stroke: "#2a3441" }),
      label(mm, LEFT - 6, y(mm) + 4, "end"),
    ]),
    ...ticks(length).map((mm) => label(mm, x(mm), BOTTOM + 14, "middle")),
    label("diameter against distance along the centre line (mm)", (LEFT + RIGHT) / 2, HEIGHT - 4, "middle"),
    ...Object.entries(curves).map(([kind, widths]) =>
      svg("polyline", { points: widths.map((mm, index) => [x(along[index]), y(mm)]).join(" "), ...lines[kind] }),
    ),
    svg("circle", { cx: x(along[peak]), cy: y(curves.perpendicular[peak]), r: 3.5, fill: colour }),
  );
  chart.onclick = (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse()).x;
    goTo(centres.at(along.findIndex((mm) => x(mm) >= at)));
  };
  const keys = Object.entries(curves).map(([kind, widths]) =>
    html("span", { class: "key" }, swatch(lines[kind]), `${kind} ${Math.max(...widths).toFixed(1)} mm`),
  );
  return html("figure", {}, html("strong", {}, name), html("figcaption", {}, ...keys), chart);
}
