// Builds the page from its data. Text only ever becomes text nodes, and long lists are built a page at a time.
"use strict";

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const cases = new Map(report.cases.map((each) => [each.id, each]));
const filter = { words: [], verdict: "", route: "" };

const PAGE = 60;
const VERDICTS = ["fail", "error", "blocked", "skipped", "pass"];
const VALUES = { exact: "values exact", noise: "as noise", band: "within a band", ignored: "ignored" };
const OUTCOMES = ["No differences", "Differences found", "Nothing was judged", "The run was not completed"];
const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

// Parts

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const spelled = (text) => text.replace(UNPRINTABLE, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean).map((child) => (child instanceof Node ? child : spelled(child))));
  return node;
}

function button(label, onclick) {
  return Object.assign(el("button", label), { type: "button", onclick });
}

function bar(parts, whole) {
  const pieces = parts.filter(([, size]) => size > 0).map(([tone, size]) => {
    const piece = el(`i.${tone}`);
    piece.style.width = `${(100 * size) / whole}%`;
    return piece;
  });
  return el("div.bar", pieces);
}

function paged(items, build, size = PAGE, from = 0) {
  const nodes = items.slice(from, from + size).map(build);
  const left = items.length - from - size;
  if (left <= 0) return nodes;
  const more = button(`Show more (${number(left)} left)`, () => {
    const next = paged(items, build, size, from + size);
    more.replaceWith(...next);
    (next[0].querySelector("summary") ?? next[0]).focus();
  });
  return [...nodes, more];
}

function folded(tone, heading, build) {
  const node = el(`details.${tone}`, el("summary", heading));
  node.addEventListener("toggle", () => node.append(el("div.inside", build())), { once: true });
  return node;
}

function fill(id, nodes) {
  byId(id).replaceChildren(...nodes);
  byId(id).parentElement.hidden = nodes.length === 0;
}

function tally(group) {
  const counts = VERDICTS.map((verdict) => [verdict, group.filter((each) => each.verdict === verdict).length]);
  return counts.filter(([, count]) => count);
}

// Findings and cases

function table(titles, rows) {
  const head = el("tr", titles.map((title) => el("th", title)));
  return el("table", head, rows.map(([mark, ...cells]) => el(`tr.${mark}`, cells.map((cell) => el("td", cell)))));
}

function sideBySide(rows, isRace) {
  const shown = rows.map(([mark, address, golden, live]) =>
    mark === "fold" ? [mark, `… ${address}`, "", ""] : [mark, address, golden || "absent", live || "absent"]);
  return table(isRace ? ["effect", "in turn", "at once"] : ["address (~ may vary)", "golden", "live"], shown);
}

function command(name, text) {
  const code = el("pre", text);
  const copy = button("Copy", () => {
    getSelection().selectAllChildren(code);
    navigator.clipboard?.writeText(text);
  });
  return el("div.command", el("small", name), code, copy);
}

function caseBody(each) {
  const differences = each.differences ?? [];
  const marked = new Set(each.rows?.filter(([mark]) => mark === "changed").map(([, address]) => address));
  const isRace = differences[0]?.[0] === "race";
  const others = isRace && each.rows ? [] : differences.filter(([path]) => !marked.has(path));
  return [
    el("p.quiet", [each.id, each.route, each.place, each.finding].filter(Boolean).join(" · ")),
    each.reason && el("p", each.reason),
    others.length > 0 && table(["address", "golden → live", "why"], others.map((row) => ["difference", ...row])),
    each.more && el("p.quiet", `… and ${number(each.more)} more differences`),
    each.rows && sideBySide(each.rows, isRace),
    each.rerun && command("rerun", each.rerun),
    each.curl && command("curl", each.curl),
  ];
}

function caseRow(each) {
  const heading = [
    el("span.tag", each.verdict), el("code.name", each.id), el("code", each.route),
    each.split === "holdout" && el("small", "holdout"), el("small", `${each.milliseconds ?? 0} ms`),
  ];
  return folded(each.verdict, heading, () => caseBody(each));
}

function findingRow(finding) {
  const heading = [
    el("code.name", finding.path), el("code", finding.change), el("small", finding.remark),
    el("span", el("small", `${counted(finding.cases.length, "case")} `), el("span.tag", finding.effect)),
  ];
  return folded(finding.impact, heading, () => {
    const [first, ...rest] = finding.cases.map((id) => cases.get(id));
    const heading = [counted(rest.length, "more case"), el("small", finding.reach)];
    const others = rest.length > 0 && folded(finding.impact, heading, () => paged(rest, caseRow));
    return [...caseBody({ ...first, place: finding.place, finding: `finding ${finding.id}` }), others];
  });
}

function unjudgedRow([verdict, reason, reach]) {
  return el(`div.card.${verdict}`, el("span.tag", verdict), ` ${reason} `, el("small", reach));
}

// Search and filters

function matches(item, parts) {
  item.text ??= parts().flat(2).join(" ").toLowerCase();
  return filter.words.every((word) => item.text.includes(word));
}

function passes(each) {
  if ((filter.verdict && each.verdict !== filter.verdict) || (filter.route && each.route !== filter.route)) return false;
  return matches(each, () => [each.id, each.route, each.split, each.reason, each.differences]);
}

function refresh() {
  const shown = ordered.filter(passes);
  const ids = new Set(shown.map((each) => each.id));
  const named = (finding) => filter.words.includes(finding.id);
  const findings = report.findings.filter((finding) => named(finding) || finding.cases.some((id) => ids.has(id)));
  const direct = findings.filter((each) => matches(each, () => [each.id, each.path, each.change, each.remark]));
  const unjudged = report.unjudged.filter((row) => shown.some((each) => each.verdict === row[0] && each.reason === row[1]));
  fill("findings", [...paged(direct.length ? direct : findings, findingRow), ...paged(unjudged, unjudgedRow)]);
  byId("cases").replaceChildren(...paged(shown, caseRow));
  byId("count").textContent = `${number(shown.length)} of ${number(ordered.length)}`;
  byId("clear").hidden = !(filter.words.length || filter.verdict || filter.route);
  byId("clear").textContent = `Clear ${spelled(filter.route)}`;
  for (const node of document.querySelectorAll("[data-filter]")) {
    node.ariaPressed = filter[node.dataset.filter] === node.value;
  }
}

function toggle(name, value, label) {
  const node = button(label, () => {
    filter[name] = filter[name] === value ? "" : value;
    refresh();
    node.scrollIntoView({ block: "nearest" });
  });
  node.dataset.filter = name;
  return Object.assign(node, { value, ariaPressed: false });
}

function clear() {
  Object.assign(filter, { words: [], verdict: "", route: "" });
  byId("search").value = "";
  refresh();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") {
    byId("search").blur();
    clear();
  } else if (event.target === byId("search")) {
    return;
  } else if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  } else if (event.key === "j" || event.key === "k") {
    const rows = [...document.querySelectorAll("summary")].filter((row) => row.checkVisibility());
    rows[rows.indexOf(document.activeElement) + (event.key === "j" ? 1 : -1)]?.focus();
  }
}

// The fixed parts of the page

function showSummary({ exit_code: code, target, trouble, values }) {
  const parts = Object.keys(VALUES).map((name) => [name, values[name]]);
  const total = parts.reduce((sum, [, count]) => sum + count, 0);
  const legend = parts.map(([name, count]) => el(`span.${name}`, `${number(count)} ${VALUES[name]}`));
  if (values.assumed) legend[1].append(` (${number(values.assumed)} only assumed)`);
  byId("subject").append(spelled([report.title, target].filter(Boolean).join(" on ")));
  byId("outcome").append(OUTCOMES[code] ?? OUTCOMES[3]);
  byId("outcome").className = ["pass", "fail"][code] ?? "error";
  byId("verdicts").append(report.verdicts);
  if (total) byId("values").append(bar(parts, total), el("div.legend.quiet", legend));
  Object.assign(byId("trouble"), { textContent: spelled(trouble), hidden: !trouble });
}

function routeTile([route, group]) {
  const counts = tally(group);
  const words = counts.map(([verdict, count]) => `${number(count)} ${verdict}`).join(", ");
  const statuses = [...new Set(group.map((each) => each.status))].filter(Boolean).sort();
  const covered = statuses.length ? ` · covers ${statuses.join(" ")}` : "";
  return toggle("route", route, [el("code", route), bar(counts, group.length), el("small", words + covered)]);
}

function chart(rows) {
  const row = ([name, bars, figure]) => el("div.chart", el("code", name), el("div", bars), el("small", figure));
  return rows.length ? [el("div.card", paged(rows, row, 10))] : [];
}

function showCharts({ bands, latency }) {
  const slowest = [...latency].sort((a, b) => b.p95_ms - a.p95_ms);
  const most = latency.reduce((top, each) => Math.max(top, each.p95_ms, each.golden_p95_ms), 0);
  fill("bands", chart(bands.map((each) => [
    `${each.rule} (${each.bounds})`,
    bar([["band", each.used]], 1),
    `${Math.round(100 * each.used)}% · ${counted(each.values, "value")}`,
  ])));
  fill("latency", chart(slowest.map((each) => [
    each.route,
    [bar([["golden", each.golden_p95_ms]], most), bar([["live", each.p95_ms]], most)],
    `${each.golden_p95_ms} → ${each.p95_ms} ms${each.bound_ms === null ? "" : `, bound ${each.bound_ms}`}`,
  ])));
}

function consumerTable({ consumers, rows }) {
  const cells = (row) => [row.effects.includes("breaks") ? "breaks" : "other", ...row.effects, row.subject, row.routes, row.evidence];
  return rows.length ? [el("div.card", table([...consumers, "finding", "routes", "evidence"], rows.map(cells)))] : [];
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
}

const ordered = VERDICTS.flatMap((verdict) => report.cases.filter((each) => each.verdict === verdict));
showSummary(report.summary);
showCharts(report);
fill("consumers", report.table ? consumerTable(report.table) : []);
fill("routes", paged([...Map.groupBy(ordered, (each) => each.route)], routeTile));
fill("notes", paged(report.notes, (note) => el("div.card", el("code", note))));
byId("filters").append(...tally(ordered).map(([verdict]) => toggle("verdict", verdict, verdict)));
byId("search").oninput = (event) => {
  filter.words = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
  refresh();
};
byId("clear").onclick = clear;
byId("theme").onclick = switchTheme;
document.onkeydown = onKey;
refresh();
document.querySelector("#findings details")?.setAttribute("open", "");
