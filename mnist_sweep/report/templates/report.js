const MAX_LISTED_VALUES = 6;
const COPY_NOTICE_MILLISECONDS = 2000;
const DECIMAL_NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const FILTER_TERM = /(?:"[^"]*"|\[[^\]]*\]|\S)+/g; // spaces separate terms, except in "" and []

const table = document.getElementById("trials");
const headings = [...table.tHead.rows[0].cells];
const rows = [...table.tBodies[0].rows]; // in the order of the filter columns' indices
const filterInput = document.getElementById("filter");
const filterStatus = document.getElementById("filter-status");
const filterColumns = new Map(
  Object.entries(JSON.parse(document.getElementById("filter-columns").textContent)),
);

// The rule of `--where`: some alternative equals the value as a text or as a number.
function matchesValue(spellings, text) {
  const alternatives = text.startsWith("[") ? [text.replaceAll(" ", "")] : text.split(",");
  const numbers = alternatives.filter((item) => DECIMAL_NUMBER.test(item)).map(Number);
  return [text, ...alternatives, ...numbers].some((item) => spellings.includes(item));
}

function describeUnknownKey(key) {
  const keys = [...filterColumns.keys()];
  const typed = key.toLowerCase();
  const similarKeys = keys.filter((known) => known.includes(typed) || typed.includes(known));
  const hints = similarKeys.length ? similarKeys : keys.filter(isVarying);
  return `no trial has the key ${key}; try ${hints.slice(0, MAX_LISTED_VALUES).join(", ")}`;
}

function isVarying(key) {
  const isColumn = headings.some((heading) => heading.textContent.split(" ")[0] === key);
  return isColumn && filterColumns.get(key).indices.length > 0;
}

function describeValues(key, spellingsByRow) {
  const texts = [...new Set(spellingsByRow.map((spellings) => spellings[0]))];
  const ellipsis = texts.length > MAX_LISTED_VALUES ? ", …" : "";
  return `${key} has the values ${texts.slice(0, MAX_LISTED_VALUES).join(", ")}${ellipsis}`;
}

function containsWord(row, word) {
  return [...row.cells].some((cell) => cell.textContent.toLowerCase().includes(word.toLowerCase()));
}

// Returns the indices of the rows that match every term, and a hint if a condition leaves none.
function selectRows(query) {
  let indices = [...rows.keys()];
  for (const quotedTerm of query.match(FILTER_TERM) ?? []) {
    const term = quotedTerm.replaceAll('"', "");
    const [, key, text] = term.match(/^([^=]+)=(.*)$/) ?? [];
    if (key === undefined) {
      indices = indices.filter((index) => containsWord(rows[index], term));
      continue;
    }
    const column = filterColumns.get(key);
    if (!column) return { indices: [], hint: describeUnknownKey(key) };
    const getSpellings = (index) => column.values[column.indices[index] ?? 0];
    const matches = indices.filter((index) => matchesValue(getSpellings(index), text));
    if (indices.length && !matches.length) {
      return { indices: [], hint: describeValues(key, indices.map(getSpellings)) };
    }
    indices = matches;
  }
  return { indices };
}

function applyFilter() {
  const query = filterInput.value.trim();
  const { indices, hint } = selectRows(query);
  const selected = new Set(indices);
  rows.forEach((row, index) => (row.hidden = !selected.has(index)));
  filterStatus.value = `${indices.length} of ${rows.length}${hint ? `: ${hint}` : ""}`;
  filterStatus.classList.toggle("error", Boolean(hint));
  filterStatus.dataset.query = query; // printed in place of the input
}

// The query is kept in the URL's fragment, so that it survives Back and a reload.
function saveFilter() {
  const fragment = new URLSearchParams(filterInput.value ? { filter: filterInput.value } : {});
  history.replaceState(null, "", `#${fragment}`);
}

function restoreFilter() {
  filterInput.value = new URLSearchParams(location.hash.slice(1)).get("filter") ?? "";
  applyFilter();
}

// Empty cells go last in either direction.
function compareCells(first, second, sign) {
  if (!first.textContent || !second.textContent) return !first.textContent - !second.textContent;
  if (first.dataset.sort && second.dataset.sort) {
    return sign * (first.dataset.sort - second.dataset.sort);
  }
  return sign * first.textContent.localeCompare(second.textContent);
}

function sortByColumn(columnIndex) {
  const sign = headings[columnIndex].ariaSort === "ascending" ? -1 : 1;
  for (const heading of headings) heading.ariaSort = null;
  headings[columnIndex].ariaSort = sign > 0 ? "ascending" : "descending";
  const sortedRows = [...table.tBodies[0].rows].sort((first, second) =>
    compareCells(first.cells[columnIndex], second.cells[columnIndex], sign),
  );
  table.tBodies[0].replaceChildren(...sortedRows);
  table.parentElement.scrollTop = 0;
}

async function copyCommand(button) {
  const command = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(command); // a page served over HTTP has no clipboard access
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), COPY_NOTICE_MILLISECONDS);
}

headings.forEach((heading, index) => heading.addEventListener("click", () => sortByColumn(index)));
for (const button of document.querySelectorAll("button.copy")) {
  button.addEventListener("click", () => copyCommand(button));
}
filterInput.addEventListener("input", applyFilter);
filterInput.addEventListener("input", saveFilter);
addEventListener("hashchange", restoreFilter);
restoreFilter();
