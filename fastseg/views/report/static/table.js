// The table of cases. Only one page of rows is in the document, so thousands of cases open at once.
const PAGE_ROWS = 100;
const { columns, rows } = report.cases;
const pictureKeys = new Map(rows.map((row, index) => [row, report.pictures[index]]));
const collator = new Intl.Collator(undefined, { numeric: true });
const numberOf = (value) => (value === "∞" ? Infinity : value);
const isNumber = (value) => typeof numberOf(value) === "number";
let listed = rows;
let chosen = 0;
let order = null;

function tableParts(table, shown, headingOf, attributesOf) {
  const kinds = table.columns.map((_, index) => (table.rows.some((row) => isNumber(row[index])) ? "number" : null));
  const cell = (value, index) =>
    table.columns[index] === "status"
      ? html("td", {}, badge(value))
      : html("td", { class: kinds[index], title: kinds[index] ? null : value }, format(value, table.columns[index]));
  const headings = table.columns.map((column, index) => fill(headingOf(column, index), { class: kinds[index] }, []));
  return [
    html("thead", {}, html("tr", {}, ...headings)),
    html("tbody", {}, ...shown.map((row, index) => html("tr", attributesOf(index), ...row.map(cell)))),
  ];
}

function sortingHeading(column, index) {
  const state = order?.index === index ? (order.sign > 0 ? "ascending" : "descending") : null;
  // The third click brings back the first order, with the doubtful cases on top.
  const onclick = () => {
    order = state === "descending" ? null : { index, sign: state ? -1 : 1 };
    arrange();
  };
  return html("th", { "aria-sort": state }, html("button", { onclick }, heading(column)));
}

function compareRows(first, second) {
  const [a, b] = [first, second].map((row) => numberOf(row[order.index]));
  if (a === null || b === null) return (a === null) - (b === null);
  return order.sign * (isNumber(a) && isNumber(b) ? (a > b) - (a < b) : collator.compare(a, b));
}

function arrange() {
  const wanted = byId("filter").value.toLowerCase();
  listed = rows.filter((row) => row.some((value) => typeof value === "string" && value.toLowerCase().includes(wanted)));
  if (order) listed.sort(compareRows);
  choose(0);
}

function choose(index) {
  chosen = Math.max(0, Math.min(index, listed.length - 1));
  const first = chosen - (chosen % PAGE_ROWS);
  const shown = listed.slice(first, first + PAGE_ROWS);
  const attributesOf = (at) => ({ class: first + at === chosen ? "chosen" : null, onclick: () => choose(first + at) });
  byId("cases").replaceChildren(...tableParts(report.cases, shown, sortingHeading, attributesOf));
  byId("range").textContent = shown.length ? `${first + 1}–${first + shown.length} of ${listed.length}` : "no rows";
  Object.assign(byId("previous"), { disabled: !first, onclick: () => choose(first - PAGE_ROWS) });
  Object.assign(byId("next"), { disabled: first + PAGE_ROWS >= listed.length, onclick: () => choose(first + PAGE_ROWS) });
  if (!shown.length) return;
  document.querySelector(".chosen").scrollIntoView({ block: "nearest" });
  showCase(Object.fromEntries(columns.map((column, at) => [column, listed[chosen][at]])), pictureKeys.get(listed[chosen]));
}

function showCounts() {
  // Rows come worst first, so a case's first row has its status.
  const statuses = [...new Map(rows.map((row) => [row[0], row[columns.indexOf("status")]]).reverse()).values()];
  byId("counts").append(`${statuses.length} ${statuses.length === 1 ? "case" : "cases"}`);
  for (const status of ["failed", "check", "ok"]) {
    const count = statuses.filter((other) => other === status).length;
    if (count) byId("counts").append(badge(status, `${count} ${status}`));
  }
}

document.onkeydown = (event) => {
  const cases = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const slices = event.target.matches("input") ? 0 : { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if ((!cases && !slices) || event.altKey || event.metaKey) return;
  event.preventDefault();
  if (cases) choose(chosen + cases);
  else step(activeAxis, slices);
};
byId("filter").oninput = arrange;
for (const table of report.summaries) {
  const parts = tableParts(table, table.rows, (column) => html("th", {}, heading(column)), () => ({}));
  byId("summaries").append(html("table", {}, ...parts));
}
showCounts();
arrange();
