// Which rows are listed, which one is chosen, and the address that names it.
const ADDRESS_MILLISECONDS = 80; // browsers refuse more than about 20 changes of address a second
const filters = { status: null, verdict: null };
const filterButtons = [];
let listed = rows;
let chosen = null;
let lastChosen = null; // comes back when a search that hid it is cleared
let addressTimer = null;

const reviewState = (row) => verdictOf(row) ?? "to review";
const passes = (row) =>
  [null, caseStatuses.get(row.values.case)].includes(filters.status) && [null, reviewState(row)].includes(filters.verdict);

function list() {
  listed = search(byId("filter").value).filter(passes);
  if (order) listed.sort(compareRows);
  showCounts();
}

function arrange(preferred = () => false) {
  list();
  const row = listed.find(preferred) ?? [lastChosen, chosen].find((one) => listed.includes(one)) ?? listed[0];
  show(row ?? null, row === chosen ? wantedStructure : undefined);
}

function choose(row, structure) {
  lastChosen = row;
  show(row, structure);
}

function show(row, structure = row?.opensOn, message = "No case matches.") {
  chosen = row;
  showTable(listed, chosen);
  showRow(chosen, structure, message);
  writeAddress();
}

function move(by) {
  const index = listed.indexOf(chosen);
  if (listed.length) choose(listed[index < 0 ? 0 : clamp(index + by, 0, listed.length - 1)]);
}

function writeAddress() {
  const hash = chosen ? `#${chosen.address}` : "";
  if (addressTimer || location.hash === hash) return;
  history.replaceState(null, "", hash || location.href.split("#")[0]);
  addressTimer = setTimeout(() => {
    addressTimer = null;
    writeAddress();
  }, ADDRESS_MILLISECONDS);
}

// An address may give only the case, also as a bare name. A case that is not here shows no other in its place.
function followAddress() {
  const text = location.hash.slice(1);
  const asked = new URLSearchParams(text.includes("=") ? text : `case=${text}`);
  const parts = String(new URLSearchParams([...asked].filter(([column]) => NAMING.includes(column)))).split("&");
  const row = text ? rows.find(({ address }) => parts.every((part) => address.split("&").includes(part))) : rows[0];
  if (row && !listed.includes(row)) {
    byId("filter").value = "";
    Object.assign(filters, { status: null, verdict: null });
  }
  list();
  if (row) choose(row);
  else show(null, null, text ? `This report has no row for ${[...asked.values()].join(" · ")}.` : "This report has no cases.");
}

function reviewChanged(row, changes) {
  saveReview(row, changes);
  updateVerdictCell(row);
  showReview();
  showCounts();
}

// A verdict moves on to the next row. Rows stay listed until the filters change, so that ↑ can go back.
function judge(verdict) {
  if (!chosen) return;
  reviewChanged(chosen, { verdict, digest: chosen.digest });
  if (verdict) move(1);
}

function addFilter(parent, kind, value, text) {
  const onclick = () => {
    filters[kind] = filters[kind] === value ? null : value;
    arrange();
  };
  const button = html("button", { class: "badge", "data-status": value, onclick });
  byId(parent).append(button);
  filterButtons.push(() => Object.assign(button, { textContent: text(), ariaPressed: filters[kind] === value }));
}

function showCounts() {
  for (const update of filterButtons) update();
}

addFilter("counts", "status", null, () => `${caseStatuses.size} ${caseStatuses.size === 1 ? "case" : "cases"}`);
for (const status of new Set(rows.map(({ values }) => values.status))) {
  const count = [...caseStatuses.values()].filter((own) => own === status).length;
  if (status && count) addFilter("counts", "status", status, () => `${count} ${status}`);
}
for (const state of ["to review", "accepted", "rejected"]) {
  addFilter("progress", "verdict", state, () => `${rows.filter((row) => reviewState(row) === state).length} ${state}`);
}
byId("filter").oninput = (event) => {
  const key = searchKey(event.target.value);
  arrange((row) => isNamed(row, key) && row.values.case !== lastChosen?.values.case);
};
byId("accepted").onclick = () => judge("accepted");
byId("rejected").onclick = () => judge("rejected");
byId("note").oninput = (event) => {
  lastChosen = chosen;
  reviewChanged(chosen, { note: event.target.value });
};
byId("download").onclick = downloadReview;
window.onhashchange = followAddress;
window.onstorage = () => {
  loadReviews();
  rows.forEach(updateVerdictCell);
  showReview();
  showCounts();
};
loadReviews();
followAddress();
