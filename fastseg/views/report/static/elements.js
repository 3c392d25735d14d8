// Users' text reaches the page only as text nodes and attribute values, never as markup.
const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== null) node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const badge = (status, text = status) => html("span", { class: "badge", "data-status": status }, text ?? "");
const heading = (column) => column.replaceAll("_", " ").replace(/ mm\b/, " (mm)").replace(/ ml\b/, " (mL)");
const stroke = (colour, dashes) => ({ fill: "none", stroke: colour, "stroke-width": 2, "stroke-dasharray": dashes });
const swatch = (line) => svg("svg", { width: 20, height: 8 }, svg("path", { d: "M0 4H20", ...line }));

function format(value, column) {
  if (typeof value !== "number") return value ?? "";
  if (column.startsWith("p_")) return value < 0.001 ? "< 0.001" : value.toFixed(3);
  if (/_m[ml](_|$)/.test(column)) return value.toFixed(2);
  return /dice|jaccard|quality|error/.test(column) || !Number.isInteger(value) ? value.toFixed(3) : String(value);
}
