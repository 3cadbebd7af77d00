import { describePause, pause } from "../actions.js";
import { call } from "../api.js";
import { badge, code, empty, faint, h, svg, time, toneOf } from "../dom.js";

const counts = ["done", "waiting", "held", "failed", "skipped", "dryRun"];
export const keyOf = (report) => `${report.rule.kind}/${report.rule.name}`;

// chart draws each count as steps. The last tenth is the time since the last change.
function chart(points) {
  const drawn = counts.filter((count) => points.some((point) => point.report[count]));
  if (!drawn.length) return h("p", { class: "faint" }, "It has had nothing to do yet.");
  const [first, last] = [points[0], points.at(-1)].map((point) => Date.parse(point.time));
  const most = Math.max(...points.flatMap((point) => counts.map((count) => point.report[count] ?? 0)));
  const x = (point) => (90 * (Date.parse(point.time) - first)) / (last - first || 1);
  const y = (point, count) => 100 - (100 * (point.report[count] ?? 0)) / most;
  const steps = (count) => `M0 ${y(points[0], count)} ${points.map((point) => `H${x(point)} V${y(point, count)}`).join(" ")} H100`;
  return [
    svg(
      "svg",
      {
        class: "chart",
        viewBox: "0 0 100 100",
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `Counts over time, at most ${most}`,
      },
      drawn.map((count) => svg("path", { d: steps(count), class: toneOf(count) || "faint" })),
    ),
    h(
      "div",
      { class: "spread faint" },
      time(points[0].time),
      h(
        "span",
        { class: "buttons" },
        `0 to ${most} objects`,
        drawn.map((count) => badge(count)),
      ),
      h("span", {}, "unchanged since ", time(points.at(-1).time)),
    ),
  ];
}

export function rules() {
  // A rule's history is fetched again only when its report has changed.
  const histories = new Map();
  async function card(report, pauses) {
    const {
      cluster,
      rule: { uid },
    } = report;
    if (histories.get(uid)?.last !== JSON.stringify(report)) {
      const { points = [] } = await call("RuleHistory", { cluster, uid });
      histories.set(uid, { points, last: JSON.stringify(points.at(-1)?.report ?? report) });
    }
    return h(
      "section",
      { class: "card padded" },
      h(
        "div",
        { class: "spread" },
        h(
          "h3",
          {},
          keyOf(report),
          " ",
          faint(`in ${cluster}`),
          " ",
          badge(report.mode),
          " ",
          report.problem ? badge("not ready", "bad") : report.heldReason ? badge("held") : badge("ready"),
        ),
        h(
          "div",
          { class: "buttons" },
          counts.map((count) => report[count] > 0 && badge(`${report[count]} ${count}`, toneOf(count))),
          h("a", { href: `#ledger?${new URLSearchParams({ rule: keyOf(report) })}` }, "Ledger"),
          !report.pauses && pause({ cluster, rule: keyOf(report) }, pauses),
        ),
      ),
      report.problem && h("p", { class: "bad" }, report.problem),
      report.awaitingApproval
        ? h("p", {}, h("a", { href: "#attention" }, `${report.awaitingApproval} wait for an answer`))
        : report.heldMessage && h("p", { class: "warn" }, report.heldMessage),
      report.namespacePauses && h("p", { class: "warn" }, `Paused in part: ${report.namespacePauses.map(describePause).join("; ")}.`),
      report.note && h("p", { class: "warn" }, report.note),
      chart(histories.get(uid).points),
    );
  }
  return {
    title: "Rules",
    fetch: (status) =>
      status.rules
        ? Promise.all(status.rules.map((report) => card(report, status.pauses)))
        : empty(
            "There are no rules. Annotations work without any. See what one would do with ",
            code("sexton preset freshpod | sexton plan -f -"),
            ".",
          ),
  };
}
