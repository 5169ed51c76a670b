// Applies the filters, follows the address, and builds the page.

const toggles = [];

function toggle(name, value, label) {
  const node = button(label, () => {
    const top = node.getBoundingClientRect().top;
    changeFilter({ [name]: chosen[name] === value ? "" : value });
    if (name === "verdict") keepAt(node, top); // its results are the cases right below it
  });
  toggles.push([node, name, value]);
  return Object.assign(node, { value, ariaPressed: chosen[name] === value });
}

function keepAt(node, top) {
  scrollBy(0, node.getBoundingClientRect().top - top);
}

// A page that is scrolled past the first result goes back to it, with the filters above it.
function changeFilter(changes) {
  choose({ ...changes, finding: "", case: "" });
  refresh();
  const filtersTop = document.querySelector("header").getBoundingClientRect().bottom;
  if (filtersTop < 0) scrollBy(0, filtersTop);
}

function focusedKey() {
  return document.activeElement.closest("[data-key]")?.dataset.key;
}

// The list is built as far as the last row that is wanted.
function showList(kind, id, items, build, focused) {
  const isWanted = (each) => each.id === chosen[kind] || `${kind} ${each.id}` === focused;
  byId(id).replaceChildren(...paged(items, build, Math.max(PAGE, items.findLastIndex(isWanted) + 1)));
}

function refresh() {
  readSearch(chosen.search);
  const matching = matchingFindings();
  const findings = matching.filter(({ impact }) => !chosen.impact || impact === chosen.impact);
  const shown = matchingCases(findings);
  const ids = new Set(shown.map((each) => each.id));
  const shownOf = (group) => group.cases.filter((id) => ids.has(id)).map((id) => cases.get(id));
  const groups = report.unjudged.map((group) => ({ ...group, found: shownOf(group) }));
  const focused = focusedKey();
  showList("finding", "findings", findings, findingRow, focused);
  byId("findings").parentElement.hidden = findings.length === 0;
  fill("unjudged", paged(groups.filter(({ found }) => found.length), unjudgedRow));
  showList("case", "cases", shown, caseRow, focused);
  byId("found").textContent = number(findings.length) + (isFiltered() ? ` of ${number(report.findings.length)}` : "");
  byId("count").textContent = `${number(shown.length)} of ${number(ordered.length)}`;
  const reached = new Set(shown.map((each) => each.route));
  for (const tile of byId("routes").children) tile.hidden = tile.value && !chosen.route && !reached.has(tile.value);
  byId("routes").parentElement.hidden = !chosen.route && reached.size === 0;
  const isInRemarks = showRemarks(report) && searchWords.length > 0;
  const hasOther = shown.length > 0 || isInRemarks;
  document.querySelector("main").classList.toggle("searched", searchWords.length > 0);
  showFilters(matching, findings.length === 0 && (!hasOther || report.findings.length > 0), hasOther);
  if (focused) rowOf(focused)?.focus({ preventScroll: true });
}

function showFilters(matching, hasNoFinding, hasOther) {
  const byImpact = Map.groupBy(matching, ({ impact }) => impact);
  for (const [node, name, value] of toggles) {
    node.ariaPressed = chosen[name] === value;
    if (name === "impact") node.firstChild.textContent = number(byImpact.get(value)?.length ?? 0);
  }
  byId("route").value = chosen.route ?? "";
  if (byId("search").value !== (chosen.search ?? "")) byId("search").value = chosen.search ?? "";
  byId("clear").hidden = !isFiltered();
  byId("nothing").hidden = !(isFiltered() && hasNoFinding);
  const subject = chosen.search ? `“${spelled(chosen.search)}”` : "these filters";
  byId("nothing").textContent = `${hasOther ? "No finding" : "Nothing"} matches ${subject}.`;
}

function rowOf(key) {
  return [...document.querySelectorAll("[data-key]")].find((node) => node.dataset.key === key)?.firstChild;
}

function followAddress() {
  readAddress();
  const key = ["finding", "case"].filter((kind) => chosen[kind]).map((kind) => `${kind} ${chosen[kind]}`)[0];
  if (key) opened.add(key);
  refresh();
  rowOf(key)?.focus({ preventScroll: true });
  rowOf(key)?.scrollIntoView();
  if (key && !rowOf(key)) {
    Object.assign(byId("nothing"), { hidden: false, textContent: `This report has no ${spelled(key)}.` });
  }
}

// The row that has the keyboard stays where it is on the screen.
function clear() {
  if (!isFiltered()) return;
  const wasOnButton = document.activeElement === byId("clear");
  const key = focusedKey();
  const top = rowOf(key)?.getBoundingClientRect().top;
  changeFilter(Object.fromEntries(FILTERS.map((name) => [name, ""])));
  if (wasOnButton) byId("search").focus();
  if (!rowOf(key)) return;
  keepAt(rowOf(key), top);
  rowOf(key).scrollIntoView({ block: "nearest" });
}

const routes = [...Map.groupBy(ordered, (each) => each.route)];
const impacts = Object.entries(IMPACTS).filter(([name]) => report.findings.some((f) => f.impact === name));
document.querySelector("nav").hidden = byId("cases").parentElement.hidden = ordered.length === 0;
addEventListener("load", restoreTheme); // before that, Chromium may give a local file an empty storage
showSummary(report.summary);
showCharts(report);
fill("routes", paged(routes, routeTile));
byId("impacts").append(...impacts.map(([impact, words]) => toggle("impact", impact, [el(`b.${impact}`), ` ${words}`])));
for (const [verdict, count] of tally(ordered)) {
  byId("verdict-filters").append(toggle("verdict", verdict, `${number(count)} ${verdict}`));
}
for (const route of ["", ...routes.map(([name]) => name).sort()]) {
  byId("route").append(new Option(spelled(decoded(route)) || "All routes", route));
}
byId("route").onchange = ({ target }) => changeFilter({ route: target.value });
byId("search").oninput = ({ target }) => changeFilter({ search: target.value });
byId("clear").onclick = clear;
byId("theme").onclick = switchTheme;
document.onkeydown = onKey;
window.onhashchange = followAddress;
followAddress();
