// The table's rows. Each is a case, or one structure of a case, and has the address that names it.
const { columns } = report.cases;
const NAMING = ["case", "structure", "variant"].filter((column) => columns.includes(column));

const rows = report.cases.rows.map((cells, index) => {
  const values = Object.fromEntries(columns.map((column, at) => [column, cells[at]]));
  const address = new URLSearchParams(NAMING.filter((column) => values[column]).map((column) => [column, values[column]]));
  return { values, address: String(address), ...report.extras[index] };
});

// Rows come worst first, so a case's first row has its status.
const caseStatuses = new Map(rows.map(({ values }) => [values.case, values.status]).reverse());
