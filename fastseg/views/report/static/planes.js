// One plane of a case: its grey values, and the outlines of its masks.
const REFERENCE_DASHES = [4, 3];

function sliceOf(scan, axis, index) {
  const strides = [scan.shape[1] * scan.shape[2], scan.shape[2], 1];
  const [down, across] = [0, 1, 2].filter((other) => other !== axis);
  const offset = (x, y) => index * strides[axis] + y * strides[down] + x * strides[across];
  return { down, across, width: scan.shape[across], height: scan.shape[down], offset };
}

// Closed paths through the middles of the pixel edges between inside and outside.
function outlinePath(inside, width, height) {
  const STEPS = [[1, 0], [0, 1], [-1, 0], [0, -1]];
  const path = new Path2D();
  const visited = new Uint8Array(width * height);
  for (let top = 0; top < height; top++) {
    for (let left = 0; left < width; left++) {
      if (visited[top * width + left] || !inside(left, top) || inside(left, top - 1)) continue;
      const loop = new Path2D();
      let [x, y, heading] = [left, top, 0]; // the walk keeps the outside on its left
      do {
        const [dx, dy] = STEPS[heading];
        if (heading === 0) visited[y * width + x] = 1;
        loop.lineTo(x + 0.5 + dy / 2, y + 0.5 - dx / 2);
        if (!inside(x + dx, y + dy)) heading = (heading + 1) % 4;
        else if (!inside(x + dx + dy, y + dy - dx)) [x, y] = [x + dx, y + dy];
        else [x, y, heading] = [x + dx + dy, y + dy - dx, (heading + 3) % 4];
      } while (x !== left || y !== top || heading !== 0);
      loop.closePath();
      path.addPath(loop);
    }
  }
  return path;
}

function greyPicture(scan, { width, height, offset }) {
  const pixels = new ImageData(width, height);
  for (let y = 0, at = 0; y < height; y++) {
    for (let x = 0; x < width; x++, at += 4) {
      pixels.data[at] = pixels.data[at + 1] = pixels.data[at + 2] = scan.pixels[4 * offset(x, y)];
      pixels.data[at + 3] = 255;
    }
  }
  const picture = html("canvas", { width, height });
  picture.getContext("2d").putImageData(pixels, 0, 0);
  return picture;
}

// Returns the function from a point on the canvas to the voxel under it.
function drawPlane(canvas, scan, axis) {
  const slice = sliceOf(scan, axis, scan.focus[axis]);
  const { width, height, down, across, offset } = slice;
  const [wide, high] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [wide * devicePixelRatio, high * devicePixelRatio];
  const zoom = Math.min(wide / (width * scan.spacing[across]), high / (height * scan.spacing[down]));
  const [dx, dy] = [zoom * scan.spacing[across], zoom * scan.spacing[down]];
  const place = new DOMMatrix([dx, 0, 0, dy, (wide - dx * width) / 2, (high - dy * height) / 2]);

  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.imageSmoothingQuality = "high";
  if (scan.pixels) pen.drawImage(greyPicture(scan, slice), place.e, place.f, dx * width, dy * height);
  for (const { bits, colour, reference, hidden } of scan.outlines) {
    if (hidden) continue;
    const bit = (at) => (bits[at >> 3] >> (7 - (at & 7))) & 1;
    const inside = (x, y) => x >= 0 && y >= 0 && x < width && y < height && bit(offset(x, y));
    const path = new Path2D();
    path.addPath(outlinePath(inside, width, height), place);
    pen.setLineDash(reference ? REFERENCE_DASHES : []);
    Object.assign(pen, { strokeStyle: reference ? "#fff" : colour, lineWidth: reference ? 1.2 : 2, lineJoin: "round" });
    pen.stroke(path);
  }

  // Ticks at the edges mark where the other two planes cut.
  const cut = place.transformPoint({ x: scan.focus[across] + 0.5, y: scan.focus[down] + 0.5 });
  Object.assign(pen, { fillStyle: "#93a1b1", font: "11px system-ui, sans-serif" });
  pen.fillRect(cut.x - 0.5, high - 8, 1, 8);
  pen.fillRect(wide - 8, cut.y - 0.5, 8, 1);
  Object.assign(pen, { fillStyle: "#fff", shadowColor: "#000", shadowBlur: 3 });
  pen.fillText(report.planes[axis][1], wide / 2 - 4, 13);
  pen.fillText(report.planes[axis][2], 4, high / 2 + 4);
  return (x, y) => {
    const point = place.inverse().transformPoint({ x, y });
    return Object.assign([...scan.focus], { [across]: Math.floor(point.x), [down]: Math.floor(point.y) });
  };
}
