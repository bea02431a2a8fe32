// Sorting and searching. Cells are only read, as text, so nothing in them can run.
const collator = new Intl.Collator(undefined, { numeric: true });

function number(text) {
  const found = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?/i.exec(text.replace(/,/g, "").replace("−", "-"));
  return found ? Number(found[0]) : NaN;
}

for (const box of document.querySelectorAll(".table")) {
  const body = box.querySelector("tbody");
  const rows = [...body.rows];
  const heads = [...box.querySelectorAll("th")];

  // On a narrow screen, a row of many cells becomes a card that names each.
  const isWide = heads.length > 3 || box.querySelector(".prose") !== null;
  box.querySelector("table").classList.toggle("cards", isWide);

  heads.forEach((head, column) => {
    for (const row of rows) row.cells[column].dataset.name = head.textContent;
    const text = (row) => row.cells[column].textContent;
    const areNumbers =
      !head.classList.contains("text") || rows.every((row) => !isNaN(text(row).replace(/,/g, "")));
    const isBlank = (row) => !text(row) || (areNumbers && isNaN(number(text(row))));
    const compare = areNumbers ? (a, b) => number(a) - number(b) : collator.compare;
    head.querySelector("button").addEventListener("click", () => {
      const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of heads) other.removeAttribute("aria-sort");
      head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const filled = rows.filter((row) => !isBlank(row));
      filled.sort((a, b) => sign * compare(text(a), text(b)));
      body.append(...filled, ...rows.filter(isBlank));
    });
  });

  const search = box.querySelector("input");
  if (!search) continue;
  const texts = rows.map((row) => [...row.cells].map((c) => c.textContent).join("\n").toLowerCase());
  search.parentElement.hidden = false;
  search.addEventListener("input", () => {
    const words = search.value.toLowerCase().split(/\s+/);
    rows.forEach((row, place) => (row.hidden = !words.every((word) => texts[place].includes(word))));
    const shown = rows.filter((row) => !row.hidden).length;
    box.querySelector("output").textContent =
      (shown < rows.length ? `${shown} of ` : "") + `${rows.length} rows`;
  });
}
