// Drawing one plane of a case: its grey values, and the outlines of its masks.
const REFERENCE_DASHES = [5, 4];
const otherAxes = (axis) => [0, 1, 2].filter((other) => other !== axis);

// One slice of an array of this shape: its size, and where each of its pixels lies in the array.
function sliceOf(shape, axis, index) {
  const strides = [shape[1] * shape[2], shape[2], 1];
  const [down, across] = otherAxes(axis);
  const offset = (x, y) => index * strides[axis] + y * strides[down] + x * strides[across];
  return { width: shape[across], height: shape[down], offset };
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

function greyPicture(scan, axis, index, [black, white]) {
  const { width, height, offset } = sliceOf(scan.shape, axis, index);
  const shades = Uint8ClampedArray.from(scan.grey.levels, (value) => (255 * (value - black)) / (white - black));
  const pixels = new ImageData(width, height);
  const { data } = pixels;
  for (let y = 0, at = 0; y < height; y++) {
    for (let x = 0; x < width; x++, at += 4) {
      data[at] = data[at + 1] = data[at + 2] = shades[scan.voxels[offset(x, y)]];
      data[at + 3] = 255;
    }
  }
  const picture = html("canvas", { width, height });
  picture.getContext("2d").putImageData(pixels, 0, 0);
  return picture;
}

// An outline's contour in one slice, in the canvas's pixels.
function contour({ bits, start, shape }, axis, index, place) {
  const path = new Path2D();
  if (index < start[axis] || index >= start[axis] + shape[axis]) return path;
  const { width, height, offset } = sliceOf(shape, axis, index - start[axis]);
  const bit = (at) => (bits[at >> 3] >> (7 - (at & 7))) & 1;
  const inside = (x, y) => x >= 0 && y >= 0 && x < width && y < height && bit(offset(x, y));
  const [down, across] = otherAxes(axis);
  path.addPath(outlinePath(inside, width, height), place.translate(start[across], start[down]));
  return path;
}

// Returns the matrix from the slice's voxels to the canvas's pixels.
function drawPlane(canvas, axis, scan, view, outlines) {
  const [down, across] = otherAxes(axis);
  const [wide, high] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [wide * devicePixelRatio, high * devicePixelRatio];
  const scale = view.zoom * Math.min(wide / view.extent[across], high / view.extent[down]);
  const [dx, dy] = [scale * scan.spacing[across], scale * scan.spacing[down]];
  const place = new DOMMatrix([dx, 0, 0, dy, wide / 2 - dx * view.centre[across], high / 2 - dy * view.centre[down]]);
  const index = view.focus[axis];

  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  if (scan.grey) {
    const picture = greyPicture(scan, axis, index, view.window);
    pen.drawImage(picture, place.e, place.f, dx * picture.width, dy * picture.height);
  }
  // Each line lies on a wider black one, so that it shows on bone as well as on air.
  const lines = outlines.map((outline) => [outline, contour(outline, axis, index, place)]);
  Object.assign(pen, { strokeStyle: "#000b", lineWidth: 3.5, lineJoin: "round" });
  for (const [, path] of lines) pen.stroke(path);
  for (const [{ colour, reference }, path] of lines) {
    pen.setLineDash(reference ? REFERENCE_DASHES : []);
    Object.assign(pen, { strokeStyle: reference ? "#fff" : colour, lineWidth: reference ? 1.3 : 2 });
    pen.stroke(path);
  }

  // Ticks at the edges mark where the other two planes cut.
  const cut = place.transformPoint({ x: view.focus[across] + 0.5, y: view.focus[down] + 0.5 });
  Object.assign(pen, { fillStyle: "#fde68a", shadowColor: "#000", shadowBlur: 3, font: "bold 12px system-ui, sans-serif" });
  pen.fillRect(cut.x - 1, high - 12, 2, 12);
  pen.fillRect(wide - 12, cut.y - 1, 12, 2);
  pen.fillText(report.planes[axis][1], wide / 2 - 4, 14);
  pen.fillText(report.planes[axis][2], 4, high / 2 + 4);
  return place;
}
