// The chosen case: loading its file, and the controls round its planes.
let wantedKey;
let scan = null;
let activeAxis = 0;

const planes = report.planes.map(([name], axis) => {
  const plane = { canvas: html("canvas"), number: html("span") };
  plane.slider = html("input", { type: "range", min: 0, "aria-label": `${name} slice` });
  plane.slider.oninput = () => step(axis, plane.slider.valueAsNumber - scan.focus[axis]);
  plane.canvas.onclick = (event) => goTo(plane.voxelAt(event.offsetX, event.offsetY));
  plane.canvas.onwheel = (event) => {
    event.preventDefault();
    step(axis, Math.sign(event.deltaY));
  };
  const caption = html("figcaption", {}, html("span", {}, name), plane.number);
  byId("planes").append(html("figure", { onpointerenter: () => (activeAxis = axis) }, caption, plane.canvas, plane.slider));
  return plane;
});
new ResizeObserver(() => scan && goTo(scan.focus)).observe(byId("planes"));

function step(axis, slices) {
  if (scan) goTo(scan.focus.with(axis, scan.focus[axis] + slices));
}

function goTo(voxel) {
  scan.focus = voxel.map((index, axis) => Math.max(0, Math.min(index, scan.shape[axis] - 1)));
  planes.forEach((plane, axis) => {
    const [first, stride] = scan.slices[axis];
    Object.assign(plane.slider, { max: scan.shape[axis] - 1, value: scan.focus[axis] });
    plane.number.textContent = `slice ${first + stride * scan.focus[axis]}`;
    plane.voxelAt = drawPlane(plane.canvas, scan, axis);
  });
}

function showMessage(text) {
  scan = null;
  byId("message").textContent = text;
  byId("pictures").hidden = true;
}

function showCase(row, key) {
  const { case: name, structure, status, reason, ...figures } = row;
  byId("name").textContent = structure ? `${name} · ${structure}` : name;
  byId("status").replaceChildren(badge(status));
  byId("reason").textContent = reason ?? "";
  byId("figures").replaceChildren(
    ...Object.entries(figures)
      .filter(([, value]) => value !== null)
      .map(([column, value]) => html("div", {}, html("dt", {}, heading(column)), html("dd", {}, format(value, column)))),
  );
  if (key === wantedKey) return;
  wantedKey = key;
  showMessage(key ? "" : "This case has no pictures.");
  if (!key) return;
  const script = html("script", { src: `${report.folder}/${key}.js`, onload: () => script.remove() });
  script.onerror = () =>
    key === wantedKey && showMessage(`The pictures were not found: keep ${decodeURIComponent(report.folder)} beside this page.`);
  document.head.append(script);
}

const blobOf = (base64) => new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]);

async function decodeGrey(base64) {
  const bitmap = await createImageBitmap(blobOf(base64));
  const pen = html("canvas", { width: bitmap.width, height: bitmap.height }).getContext("2d", { willReadFrequently: true });
  pen.drawImage(bitmap, 0, 0);
  return pen.getImageData(0, 0, bitmap.width, bitmap.height).data;
}

async function decodeBits(base64) {
  const stream = blobOf(base64).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function toggle(name, line, outlines) {
  const onchange = (event) => {
    for (const outline of outlines) outline.hidden = !event.target.checked;
    goTo(scan.focus);
  };
  return html("label", {}, html("input", { type: "checkbox", checked: "", onchange }), swatch(line), name);
}

// Each case's file calls this.
async function receiveCase(key, content) {
  if (key !== wantedKey) return;
  content.pixels = content.grey && (await decodeGrey(content.grey));
  for (const outline of content.outlines) outline.bits = await decodeBits(outline.bits);
  if (key !== wantedKey) return;
  scan = content;
  const own = scan.outlines.filter((outline) => !outline.reference);
  const references = scan.outlines.filter((outline) => outline.reference);
  byId("legend").replaceChildren(
    ...own.map((outline) => toggle(outline.name, stroke(outline.colour, null), [outline])),
    ...(references.length ? [toggle("reference", stroke("#fff", REFERENCE_DASHES), references)] : []),
  );
  byId("profiles").replaceChildren(...scan.profiles.map((profile) => profileChart(profile, goTo)));
  byId("message").textContent = scan.pixels ? "" : "No scan was given, so only the contours are shown.";
  byId("pictures").hidden = false;
  goTo(scan.focus);
}
