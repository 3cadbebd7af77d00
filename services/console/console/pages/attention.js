import { answers, answersToAll, awaitsStage, resolutions, takeBack } from "../actions.js";
import { entriesOf } from "../api.js";
import { empty, faint, h, plural } from "../dom.js";
import { entryTable } from "./ledger.js";
import { keyOf } from "./rules.js";

const shown = 100;

function cappedTable(entries, buttons) {
  return [
    entryTable(entries.slice(0, shown), buttons),
    entries.length > shown && h("p", { class: "faint" }, `And ${entries.length - shown} more.`),
  ];
}

const isUnder = (report, entry) => entry.cluster === report.cluster && entry.rules?.includes(keyOf(report));

// A Namespace belongs to itself.
const namespaceOf = ({ target = {} }) => target.namespace ?? (target.kind === "Namespace" ? target.name : "");

// Each namespace whose own brake holds has a card, so that an answer to all of one leaves the others held.
function heldBy(report, questions) {
  const held = questions.filter((entry) => isUnder(report, entry));
  // The rule's own ticket is released only together with all that the rule holds.
  const braked = report.ticket ? [] : (report.heldNamespaces ?? []);
  const heldIn = (namespace) => held.filter((entry) => namespaceOf(entry) === namespace);
  const elsewhere = held.filter((entry) => !braked.includes(namespaceOf(entry)));
  return [...braked.map((namespace) => card(report, heldIn(namespace), ` in namespace ${namespace}`)), card(report, elsewhere, "")];
}

function card(report, held, where) {
  const { cluster, ticket } = report;
  const rule = keyOf(report);
  return (
    (held.length > 0 || ticket) &&
    h(
      "section",
      { class: "card padded" },
      h(
        "div",
        { class: "spread" },
        h("h3", {}, rule, " ", faint(`in ${cluster} holds ${plural(held.length, "action")}${where}`)),
        answersToAll({ cluster, rule, ticket }, held),
      ),
      held.length ? cappedTable(held, answers) : h("p", { class: "warn" }, report.heldMessage),
    )
  );
}

// A workload that only an annotation has opted in is held under no rule.
function heldByNoRule(reports, questions) {
  const held = questions.filter((entry) => !reports.some((report) => isUnder(report, entry)));
  return held.length > 0 && h("section", { class: "card padded" }, h("h3", {}, "Under no rule"), cappedTable(held, answers));
}

export function attention() {
  return {
    title: "Needs you",
    async fetch({ rules: reports = [] }) {
      const [queue, dead] = await Promise.all([entriesOf("Queue", { withRefused: true }), entriesOf("ListDead")]);
      // "Approve all" must not take a build past its stage along with what is held for a person.
      const questions = queue.filter((entry) => entry.awaitsApproval && !awaitsStage(entry));
      const staged = queue.filter((entry) => entry.awaitsApproval && awaitsStage(entry));
      const held = [...reports.flatMap((report) => heldBy(report, questions)), heldByNoRule(reports, questions)].filter(Boolean);
      const pending = queue.filter((entry) => !entry.awaitsApproval && !entry.refused && entry.result !== "failed");
      // Thousands of clean-ups can be in their grace for weeks. As the oldest, they would push all else off the list.
      const inGrace = pending.filter((entry) => entry.reason === "Grace");
      const waiting = pending.filter((entry) => entry.reason !== "Grace");
      const refused = queue.filter((entry) => entry.refused).reverse();
      return [
        h("h2", {}, "Held for approval"),
        held.length ? held : empty("Nothing is held. Actions come here when a brake engages, or a mode is Approve."),
        h("h2", {}, "Dead letters"),
        dead.length ? cappedTable(dead, resolutions) : empty("No command has kept failing."),
        staged.length > 0 && [
          h("h2", {}, "Waiting for an earlier stage"),
          h("p", { class: "faint" }, "These need no answer. Each goes ahead once its stage has been ready on the image for the soak."),
          cappedTable(staged, answers),
        ],
        h("h2", {}, "Waiting for something else"),
        waiting.length ? cappedTable(waiting, () => "") : empty("Nothing waits for a window, a budget or a pause."),
        refused.length > 0 && [h("h2", {}, "Rejected or dropped"), cappedTable(refused, takeBack)],
        inGrace.length > 0 && [
          h("h2", {}, "In their grace"),
          h("p", { class: "faint" }, "These need no answer. Each waits for the time that its rule sets, which can be weeks."),
          cappedTable(inGrace, () => ""),
        ],
      ];
    },
  };
}
