import { isRefusal, takeBack, undo } from "../actions.js";
import { call, session } from "../api.js";
import { badge, code, describe, empty, explanation, faint, h, objectLink, prose, table, time } from "../dom.js";

export function traceLink(id) {
  const { traceUrl } = session.me;
  return (
    id &&
    traceUrl &&
    h("a", { href: traceUrl.replaceAll("{traceId}", encodeURIComponent(id)), target: "_blank", rel: "noreferrer" }, "Trace")
  );
}

const operatorsActions = ["approve", "reject", "retry", "drop"];

function titleOf({ action, reason, pushed }) {
  if (pushed) return "A push";
  if (action === "restore") return "An undo";
  if (action === "pause" || action === "resume") return "A pause";
  return operatorsActions.includes(action) || reason === "Requested" ? "An operator's action" : "A change in the cluster";
}

// chain shows the entries that have one cause.
function chain(entries) {
  const [{ cause, pushed, sender }] = entries;
  const traceId = entries.findLast((entry) => entry.traceId)?.traceId;
  return h(
    "section",
    { class: "card padded" },
    h(
      "div",
      { class: "spread" },
      h("h3", {}, titleOf(entries[0]), " ", faint(code(cause))),
      traceId && h("div", { class: "buttons" }, faint(code(traceId)), traceLink(traceId)),
    ),
    h(
      "ol",
      { class: "timeline" },
      pushed && h("li", {}, h("div", {}, time(pushed), h("span", {}, "The gateway took the push", sender && ` from ${sender}`))),
      entries.map((entry) =>
        h(
          "li",
          {},
          h(
            "div",
            {},
            time(entry.time),
            h("strong", {}, entry.action),
            objectLink(entry.cluster, entry.target),
            badge(entry.result),
            entry.rule && faint(`under ${entry.rule}`),
            entry.actor && faint(`by ${entry.actor}`),
            undo(entry),
          ),
          explanation(entry),
        ),
      ),
    ),
  );
}

export function why(parameters) {
  const { cluster, ...object } = Object.fromEntries(parameters);
  return {
    title: describe(object),
    async fetch() {
      let answer;
      try {
        answer = await call("Why", { cluster, object });
      } catch (error) {
        if (error.status === 404 || error.status === 400) return empty(error.message);
        throw error;
      }
      const { history = [], now = [], notes = [], related = [], workload } = answer;
      return [
        h(
          "p",
          { class: "faint" },
          `In cluster ${answer.cluster}. `,
          workload && ["Part of ", objectLink(answer.cluster, workload), ". "],
          prose(notes.join(" ")),
        ),
        related.length > 0 &&
          h(
            "p",
            { class: "faint" },
            "See also: ",
            related.map((ref) => [objectLink(answer.cluster, ref), ". "]),
          ),
        now.length > 0 && [
          h("h2", {}, "Now"),
          table(now, {
            Action: (entry) => entry.action,
            Rule: (entry) => entry.rule,
            Result: (entry) => badge(entry.result),
            Why: explanation,
            "": (entry) => isRefusal(entry) && takeBack(entry),
          }),
        ],
        h("h2", {}, "What happened"),
        history.length
          ? [...Map.groupBy(history, (entry) => entry.cause).values()].reverse().map(chain)
          : empty("The ledger has nothing on it."),
      ];
    },
  };
}
