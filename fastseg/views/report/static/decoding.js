// Loading a case's file, and unpacking its pictures. Only the case asked for last is delivered.
let wanted = null;

function loadCase(key, deliver, fail) {
  const request = (wanted = key && { key, deliver, fail });
  if (!request) return;
  const script = html("script", { src: `${report.folder}/${key}.js`, onload: () => script.remove() });
  script.onerror = () => request === wanted && fail();
  document.head.append(script);
}

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

async function decodeGrey(sheets, shape) {
  const voxels = new Uint8Array(shape[0] * shape[1] * shape[2]);
  let filled = 0;
  for (const bitmap of await Promise.all(sheets.map((sheet) => createImageBitmap(new Blob([bytesOf(sheet)]))))) {
    const { width, height } = bitmap;
    const pen = html("canvas", { width, height }).getContext("2d", { willReadFrequently: true });
    pen.drawImage(bitmap, 0, 0);
    bitmap.close();
    const pixels = pen.getImageData(0, 0, width, height).data;
    for (let at = 0; at < pixels.length; at += 4) voxels[filled++] = pixels[at];
  }
  return voxels;
}

async function decodeBits(outline) {
  const stream = new Blob([bytesOf(outline.bits)]).stream().pipeThrough(new DecompressionStream("deflate"));
  outline.bits = new Uint8Array(await new Response(stream).arrayBuffer());
}

// Each case's file calls this.
async function receiveCase(key, content) {
  const request = wanted;
  if (key !== request?.key) return;
  const { grey, shape, outlines } = content;
  [content.voxels] = await Promise.all([grey && decodeGrey(grey.sheets, shape), ...outlines.map(decodeBits)]);
  if (request === wanted) request.deliver(content);
}
