// Verdicts and notes. The browser keeps them for this page, one entry a row, so that two tabs lose nothing.
const STORAGE_PREFIX = `fastseg review ${location.pathname}#`;
const FORMULA = /^'*(\s*[=+\-@]|[\t\r\n])/; // escaped as in every table that fastseg writes, so that it reads them back

// A browser may refuse storage, or be full. The review then lasts until the page is left, and the page says so.
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    byId("unsaved").hidden = false;
  }
}

function loadReviews() {
  withStorage((storage) => {
    for (const row of rows) row.review = JSON.parse(storage.getItem(STORAGE_PREFIX + row.address));
  });
}

function saveReview(row, changes) {
  row.review = { ...row.review, ...changes };
  withStorage((storage) => storage.setItem(STORAGE_PREFIX + row.address, JSON.stringify(row.review)));
}

// A verdict counts only for the result that it was given on. The note stays.
const isOutdated = (row) => Boolean(row.review?.verdict) && row.review.digest !== row.digest;
const verdictOf = (row) => (isOutdated(row) ? null : (row.review?.verdict ?? null));
const noteOf = (row) => row.review?.note ?? "";

function csvCell(value) {
  const text = FORMULA.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function downloadReview() {
  const lines = [
    [...NAMING, "verdict", "note", "status", "reason"],
    ...rows.map((row) => {
      const { values } = row;
      return [...NAMING.map((column) => values[column]), verdictOf(row), noteOf(row), values.status, values.reason];
    }),
  ];
  const text = lines.map((cells) => `${cells.map((cell) => csvCell(cell ?? "")).join(",")}\r\n`).join("");
  // Without the byte order mark, Excel misreads any letter beyond ASCII.
  const href = URL.createObjectURL(new Blob([/[^\0-\x7f]/.test(text) ? "\ufeff" : "", text], { type: "text/csv" }));
  html("a", { href, download: report.download }).click();
}
