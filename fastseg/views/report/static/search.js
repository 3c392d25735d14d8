// Finding rows by what a user types or pastes, whatever its case, accents, spaces and separators.
const searchKey = (text) => text.normalize("NFKD").toLowerCase().replace(/[\p{M}\p{Cf}\s_\-"']/gu, "");

// The case names that a file's path may stand for: /data/p1_0000.nii.gz may be p1_0000 or p1.
function namesOfFile(text) {
  const file = text.replace(/^[\s"']+|[\s"'/\\]+$/g, "").split(/[/\\]/).at(-1);
  const stem = file.replace(/(\.[a-z][a-z0-9]*)*\.?$/i, "");
  return [file, file.replace(/(\.(seg|rtstruct|mrk))?\.\w+(\.gz)?$/i, ""), stem, stem.replace(/_(\d{4}|seg|mask|labels?)$/i, "")];
}

function holds(row, key) {
  row.keys ??= Object.values(row.values).filter((value) => typeof value === "string").map(searchKey);
  return row.keys.some((own) => own.includes(key)) || searchKey(noteOf(row)).includes(key);
}

const isNamed = (row, key) => (row.nameKey ??= searchKey(row.values.case ?? "")) === key;

// The first of these readings that matches any row: the text as a phrase, as a file's name, or as separate words.
function search(text) {
  const words = text.split(/\s+/).map(searchKey);
  const readings = [
    (row) => holds(row, words.join("")),
    ...namesOfFile(text).map(searchKey).map((key) => (row) => isNamed(row, key)),
    (row) => words.every((word) => holds(row, word)),
  ];
  const matches = readings.find((reading) => rows.some(reading));
  return matches ? rows.filter(matches) : [];
}
