// What the reader has chosen. It is kept in the address, after the #, so that a link and a reload show the same.

const FILTERS = ["search", "impact", "route", "verdict"];
let chosen = {};

function readAddress() {
  chosen = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

function addressOf(choice) {
  return `#${new URLSearchParams(Object.entries(choice).filter(([, value]) => value))}`;
}

function choose(changes) {
  Object.assign(chosen, changes);
  history.replaceState(null, "", addressOf(chosen));
}

function link(label, choice) {
  return Object.assign(el("a", label), { href: addressOf(choice) });
}

function isFiltered() {
  return FILTERS.some((name) => chosen[name]);
}

function differencesOf(each, finding) {
  return (each.differences ?? []).filter((difference) => difference.finding === finding.id);
}

// Whether a case passes the route, the verdict and the search. Each word may be in the case or in `texts`.
function passes(each, texts) {
  if (["route", "verdict"].some((name) => chosen[name] && chosen[name] !== each[name])) return false;
  const words = (chosen.search ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return true;
  const own = [each.id, each.route, each.request, each.status, each.live_status, each.said, each.reason, each.split];
  const text = [...own, ...texts()].join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
}

// Each finding that has a case which passes, with those cases. The impact is not applied.
function matchingFindings() {
  return report.findings.flatMap((finding) => {
    const texts = (each) => [finding.id, finding.path, ...differencesOf(each, finding).flatMap(Object.values)];
    const found = finding.cases.map((id) => cases.get(id)).filter((each) => passes(each, () => texts(each)));
    return found.length ? [{ ...finding, found }] : [];
  });
}

function matchingCases(findings) {
  const inFindings = new Set(findings.flatMap(({ found }) => found));
  const matches = (each) => !chosen.impact && passes(each, () => (each.differences ?? []).flatMap(Object.values));
  return ordered.filter((each) => inFindings.has(each) || matches(each));
}

const ordered = VERDICTS.flatMap((verdict) => report.cases.filter((each) => each.verdict === verdict));
