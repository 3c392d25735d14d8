// The table of cases. Only one page of rows is in the document, so thousands of cases open at once.
const PAGE_ROWS = 100;
const VERDICT = Symbol("verdict");
const plain = columns.filter((column) => column !== "reason" && !NAMING.includes(column));
const tableColumns = [...NAMING, ...plain.slice(0, 1), VERDICT, ...plain.slice(1)];
const collator = new Intl.Collator(undefined, { numeric: true });
const numberOf = (value) => (value === "∞" ? Infinity : value);
const isNumber = (value) => typeof numberOf(value) === "number";
const numeric = new Set(columns.filter((column) => rows.some(({ values }) => isNumber(values[column]))));
const valueOf = (row, column) => (column === VERDICT ? verdictOf(row) : row.values[column]);
let order = null;
let pageRows = [];

function cell(value, column) {
  if (column === "status") return html("td", {}, badge(value));
  if (isNumber(value)) return html("td", { class: "number" }, format(value, column));
  return html("td", {}, html("div", { class: "text" }, value ?? ""));
}

function verdictCell(row) {
  const verdict = verdictOf(row);
  const mark = fill(badge(verdict, { accepted: "✓", rejected: "✗" }[verdict]), { role: "img", "aria-label": verdict }, []);
  return html("td", { title: noteOf(row) || null }, ...(verdict ? [mark] : []), noteOf(row) ? " ✎" : "");
}

// The reason has a line of its own, so that no column can push it out of view.
function rowElement(row) {
  const cells = tableColumns.map((column) => {
    const element = column === VERDICT ? verdictCell(row) : cell(row.values[column], column);
    return fill(element, { onclick: () => choose(row, report.structureOfColumn[column]) }, []);
  });
  const body = html("tbody", { tabindex: -1 }, html("tr", {}, ...cells));
  if (!row.values.reason) return body;
  const reason = html("td", { colspan: cells.length, onclick: () => choose(row) }, html("div", { class: "reason" }, row.values.reason));
  return fill(body, {}, [html("tr", {}, reason)]);
}

function updateVerdictCell(row) {
  if (!row.element) return;
  const old = row.element.rows[0].cells[tableColumns.indexOf(VERDICT)];
  old.replaceWith(fill(verdictCell(row), { onclick: old.onclick }, []));
}

function sortingHeading(column) {
  // The third click brings back the first order, with the doubtful cases on top.
  const onclick = () => {
    order = order?.column !== column ? { column, sign: 1 } : order.sign > 0 ? { column, sign: -1 } : null;
    headings.forEach((th, at) => (th.ariaSort = tableColumns[at] === order?.column ? (order.sign > 0 ? "ascending" : "descending") : null));
    arrange();
  };
  const title = column === VERDICT ? "review" : heading(column);
  return html("th", { scope: "col", class: numeric.has(column) ? "number" : null }, html("button", { onclick }, title));
}

function compareRows(first, second) {
  const [a, b] = [first, second].map((row) => numberOf(valueOf(row, order.column)));
  if (a === null || b === null) return (a === null) - (b === null);
  return order.sign * (isNumber(a) && isNumber(b) ? (a > b) - (a < b) : collator.compare(a, b));
}

// Show the page of `listed` that holds `chosen`. The headings stay in the document, and so keep the focus.
function showTable(listed, chosen) {
  const index = Math.max(listed.indexOf(chosen), 0);
  const first = index - (index % PAGE_ROWS);
  const shown = listed.slice(first, first + PAGE_ROWS);
  const hadFocus = pageRows.some((row) => row.element === document.activeElement);
  if (shown.length !== pageRows.length || shown.some((row, at) => row !== pageRows[at])) {
    for (const row of pageRows) row.element.remove();
    byId("cases").append(...shown.map((row) => (row.element ??= rowElement(row))));
    pageRows = shown;
  }
  for (const row of shown) {
    row.element.classList.toggle("chosen", row === chosen);
    Object.assign(row.element, { ariaCurrent: row === chosen ? "true" : null, tabIndex: row === shown[index - first] ? 0 : -1 });
  }
  byId("range").textContent = shown.length ? `${first + 1}–${first + shown.length} of ${listed.length}` : "no rows";
  for (const [id, row] of [["previous", listed[first - PAGE_ROWS]], ["next", listed[first + PAGE_ROWS]]]) {
    Object.assign(byId(id), { ariaDisabled: !row, onclick: () => row && choose(row) });
  }
  if (!chosen) return;
  if (hadFocus) chosen.element.focus({ preventScroll: true });
  scrollListTo(chosen.element);
}

// Only the list scrolls: on a narrow screen, scrollIntoView would pull the page away from the pictures.
function scrollListTo(element) {
  const scroller = byId("cases").parentElement;
  const [row, frame] = [element, scroller].map((part) => part.getBoundingClientRect());
  const top = frame.top + byId("cases").tHead.offsetHeight;
  scroller.scrollTop += Math.min(row.top - top, Math.max(0, row.bottom - frame.top - scroller.clientHeight));
}

const headings = tableColumns.map(sortingHeading);
byId("cases").append(html("thead", {}, html("tr", {}, ...headings)));

for (const table of report.summaries) {
  const titles = table.columns.map((column, at) => html("th", { class: isNumber(table.rows[0][at]) ? "number" : null }, heading(column)));
  const lines = table.rows.map((row) => html("tr", {}, ...row.map((value, at) => cell(value, table.columns[at]))));
  byId("summaries").append(html("table", {}, html("thead", {}, html("tr", {}, ...titles)), html("tbody", {}, ...lines)));
  byId("overview").hidden = false;
}
