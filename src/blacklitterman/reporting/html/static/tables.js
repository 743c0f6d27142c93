// Search and sorting for the table of assets. Events are delegated, because the live page replaces it.

/** Shows the rows whose name or group contains the query. */
function filterAssetRows(container, query) {
  const rows = [...container.querySelector("tbody").rows];
  const needle = query.trim().toLowerCase();
  for (const row of rows) {
    const labels = [...row.querySelectorAll("td.text:not(:last-child)")];
    row.hidden = !labels.some((cell) => cell.textContent.toLowerCase().includes(needle));
    row.classList.toggle("exact", row.cells[0].textContent.toLowerCase() === needle);
  }
  // A short ticker is part of many names, so the table scrolls to the row that equals it.
  const [scroller, exactRow] = [".table", ".exact"].map((name) => container.querySelector(name));
  scroller.scrollTop = exactRow ? exactRow.offsetTop - scroller.clientHeight / 3 : 0;
  const [matchCount, rowCount] = [rows.filter((row) => !row.hidden), rows].map((list) =>
    list.length.toLocaleString("en"),
  );
  container.querySelector("[role=status]").textContent = needle
    ? `${matchCount} of ${rowCount} rows match “${query.trim()}”`
    : "";
}

/** Sorts by a column: text ascending and numbers descending at first, and then in reverse. */
function sortAssetRows(heading) {
  const body = heading.closest("table").tBodies[0];
  const isText = heading.classList.contains("text");
  const isAscending = heading.ariaSort ? heading.ariaSort === "descending" : isText;
  const { compare } = new Intl.Collator("en", { numeric: true });
  const entries = [...body.rows].map((row) => {
    const text = row.cells[heading.cellIndex].textContent;
    return { row, key: isText ? text : Number.parseFloat(text.replaceAll(",", "")) || 0 };
  });
  const sign = isAscending ? 1 : -1;
  entries.sort((a, b) => sign * (isText ? compare(a.key, b.key) : a.key - b.key));
  for (const cell of heading.parentElement.cells) cell.ariaSort = null;
  heading.ariaSort = isAscending ? "ascending" : "descending";
  body.replaceChildren();
  for (const { row } of entries) body.append(row);
}

document.addEventListener("input", ({ target }) => {
  if (target.matches(".assets input")) filterAssetRows(target.closest(".assets"), target.value);
});
document.addEventListener("click", ({ target }) => {
  if (target.matches(".assets th button")) sortAssetRows(target.closest("th"));
});
