const contents = (element) => JSON.parse(element.querySelector(":scope > script").textContent);
const isPhone = matchMedia("(max-width: 600px)").matches;

// What is wider than the screen scrolls inside its own box, which the keyboard must be able to reach.
function reachable(box) {
  if (box.scrollWidth > box.clientWidth + 1) box.tabIndex = 0;
  else box.removeAttribute("tabindex");
}

// Text as it is searched: without case or accents.
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

function download(text, name) {
  const link = document.createElement("a");
  // The byte order mark tells spreadsheets that the file is UTF-8.
  link.href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function connectTable(lookup) {
  const [tools, search, more] = [".tools", "input", "[data-more]"].map((part) => lookup.querySelector(part));
  if (!tools) return;
  const first = Math.min(tools.dataset.first, isPhone ? 8 : Infinity);
  const body = lookup.querySelector("tbody");
  const headings = [...lookup.querySelectorAll("thead th")];
  const rows = [...body.rows];
  const wordsOf = (row) => [row.cells[0], ...row.querySelectorAll("mark")].map((part) => part.textContent);
  const names = new Map(rows.map((row) => [row, plain(wordsOf(row).join(" "))]));
  let showsAll = false;
  const show = () => {
    const words = plain(search.value.trim());
    const found = rows.filter((row) => names.get(row).includes(words));
    const shown = new Set(showsAll ? found : found.slice(0, first));
    // A folded row is left out only on the screen, and is printed.
    for (const row of rows) {
      row.hidden = !names.get(row).includes(words);
      row.classList.toggle("folded", !shown.has(row));
    }
    more.parentElement.classList.toggle("filtered", Boolean(words));
    const [some, all] = [shown.size, found.length].map((count) => count.toLocaleString("en"));
    const status = `Showing ${some} of ${all} ${words ? "matching " : ""}rows.`;
    lookup.querySelector("[role=status]").textContent = words || found.length > first ? status : "";
    more.hidden = found.length <= first;
    more.textContent = showsAll ? "Show fewer" : "Show all";
    reachable(lookup.querySelector(".wide"));
  };
  const sort = (heading, place) => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const orders = new Map(rows.map((row) => [row, Number(row.cells[place].dataset.order)]));
    // Undefined values go last, in either direction.
    const byNumber = (a, b) => isNaN(orders.get(a)) - isNaN(orders.get(b)) || sign * (orders.get(a) - orders.get(b)) || 0;
    const collator = new Intl.Collator("en", { numeric: true });
    const byName = (a, b) => sign * collator.compare(a.cells[0].textContent, b.cells[0].textContent);
    rows.sort(place > 0 || "order" in rows[0].cells[0].dataset ? byNumber : byName);
    body.replaceChildren(...rows);
    show();
  };
  headings.forEach((heading, place) => heading.firstElementChild.addEventListener("click", () => sort(heading, place)));
  search.addEventListener("input", show);
  more.addEventListener("click", () => {
    showsAll = !showsAll;
    show();
  });
  const button = lookup.querySelector("[data-download]");
  button.addEventListener("click", () => download(contents(lookup), button.dataset.download));
  show();
}

// On a phone, a table of models that would scroll sideways shows one column at a time.
function addColumnChooser(lookup) {
  const box = lookup.querySelector(".wide");
  if (box.scrollWidth <= box.clientWidth + 1) return;
  const { rows, tHead } = box.querySelector("table");
  const chooser = Object.assign(document.createElement("select"), { className: "chooser", ariaLabel: "Column to show" });
  const headings = [...tHead.rows[0].cells].slice(1);
  chooser.append(...headings.map((cell) => new Option(cell.textContent, cell.cellIndex)));
  // The table opens at a flagged column if it has one, and not at the number of rows.
  const opening = box.querySelector("td:has(mark)") ?? box.querySelector("td:has(small)");
  chooser.value = opening?.cellIndex ?? 1;
  const show = () => {
    for (const row of rows) {
      for (const cell of row.cells) cell.classList.toggle("unchosen", ![0, +chooser.value].includes(cell.cellIndex));
    }
    reachable(box);
  };
  chooser.addEventListener("change", show);
  box.before(chooser);
  show();
}

document.querySelectorAll(".lookup").forEach(connectTable);
if (isPhone) document.querySelectorAll(":is(#overall, #models) .lookup:has(.tools)").forEach(addColumnChooser);

// A long list of sentences shows only its first ones, until the reader asks for the others.
const FIRST_SENTENCES = 3;
for (const list of document.querySelectorAll(".sentences")) {
  const others = [...list.children].slice(FIRST_SENTENCES);
  if (others.length < 2) continue;
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: `Show ${others.length} more` });
  button.dataset.more = "";
  for (const sentence of others) sentence.classList.add("folded");
  button.addEventListener("click", () => {
    for (const sentence of others) sentence.classList.remove("folded");
    others[0].tabIndex = -1;
    others[0].focus();
    button.remove();
  });
  list.after(button);
}

// Inside a notebook's frame, following a link would load the notebook itself.
for (const link of location.protocol === "about:" ? document.querySelectorAll("nav a") : []) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const section = document.querySelector(link.getAttribute("href"));
    section.tabIndex = -1;
    section.focus({ preventScroll: true });
    section.scrollIntoView();
  });
}
