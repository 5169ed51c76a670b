// The rows of findings and cases. One that is opened becomes the page's address, and stays open when filters change.

const opened = new Set();
const findingLink = (id) => link(`finding ${id}`, { finding: id });
const caseLink = (id) => link(id, { case: id });

function addressable(kind, id, tone, heading, build) {
  const key = `${kind} ${id}`;
  const node = folded(tone, heading, build, opened.has(key));
  node.dataset.key = key;
  node.firstChild.addEventListener("click", () => {
    opened[node.open ? "delete" : "add"](key);
    if (!node.open || chosen[kind] === id) choose({ finding: "", case: "", [kind]: node.open ? "" : id });
  });
  return node;
}

function evidence(each, differences, place = each.place, shown = 3) {
  const status = each.live_status ? ` → ${each.live_status}` : "";
  const request = each.request && el("code", each.request + status);
  return [
    el("p", request, " ", el("small", caseLink(each.id), place && ` · ${place}`)),
    each.reason && el("p", each.reason),
    each.said && el("p", "The service said: ", el("code", each.said)),
    differences.length > 0 && changeTable(each, differences, shown),
    each.more && el("p.quiet", `The JSON report has ${counted(each.more, "more difference")} of this case.`),
    each.rerun && command("rerun", each.rerun),
    each.curl && command("curl", each.curl, each.needs),
  ];
}

function caseRow(each) {
  const differences = each.differences ?? [];
  const heading = [
    el("span.tag", each.verdict), el("code.name", each.id), el("code", each.route),
    each.split === "holdout" && el("span.tag.skipped", "holdout"), el("small.end", `${each.milliseconds ?? 0} ms`),
  ];
  return addressable("case", each.id, each.verdict, heading, () => evidence(each, differences, each.place, 20));
}

function sharingRow(finding, each) {
  const differences = differencesOf(each, finding);
  const heading = [el("code.name", each.request ?? each.id), el("code", differences[0]?.change ?? "")];
  return folded(finding.impact, heading, () => evidence(each, differences));
}

function findingBody(finding, own) {
  const [first, ...rest] = finding.found;
  const place = first.id === finding.cases[0] ? finding.place : first.place;
  const cause = finding.follows && [" · it follows from ", findingLink(finding.follows)];
  return [
    evidence(first, own, place),
    rest.length > 0 && el("h3", `Also in ${counted(rest.length, "case")}`),
    paged(rest, (each) => sharingRow(finding, each), 5),
    el("p.quiet", link(`Link to finding ${finding.id}`, { ...chosen, case: "", finding: finding.id }), cause),
  ];
}

// Its values and counts are those of the cases that pass the filters.
function findingRow(finding) {
  const { found } = finding;
  const differences = differencesOf(found[0], finding);
  const own = differences.length ? differences : [finding.example];
  const isPart = found.length < finding.cases.length;
  const count = (isPart ? `${number(found.length)} of ` : "") + counted(finding.cases.length, "case");
  const isHeldOut = found.every((each) => each.split === "holdout");
  const heading = [
    el("code.name", isPart ? own[0].path : finding.path), el("code.change", own[0].change),
    el("span.end", isHeldOut && el("span.tag.skipped", "holdout"), " ", el("span.tag", finding.effect)),
    el("small.reach", [count, someOf(found.map((each) => each.route)), own[0].remark].filter(Boolean).join(" · ")),
  ];
  const tone = finding.follows ? `${finding.impact}.follows` : finding.impact;
  return addressable("finding", finding.id, tone, heading, () => findingBody(finding, own));
}

function unjudgedRow({ verdict, reason, follows, found }) {
  const heading = [el("span.tag", verdict), el("span", reason), el("small.end", counted(found.length, "case"))];
  const cause = follows && el("p", "This follows from ", findingLink(follows), ".");
  const line = (each) => el("p", el("code", each.request ?? each.route), " ", el("small", caseLink(each.id)));
  return folded(verdict, heading, () => [cause, paged(found, line)]);
}
