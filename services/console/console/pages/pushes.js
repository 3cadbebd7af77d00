import { call } from "../api.js";
import { badge, code, empty, explanation, faint, h, objectLink, table, time } from "../dom.js";
import { traceLink } from "./why.js";

// openedPushes is how many of the newest pushes show their progress without being asked.
const openedPushes = 5;

function summary({ ready = 0, pending = 0, failed = 0 }) {
  const total = ready + pending + failed;
  if (!total) return badge("no workload matched");
  return badge(`${ready} of ${total} ready`, failed ? "bad" : pending ? "busy" : "good");
}

async function card(push, open, replaced) {
  const request = { image: push.image, pushId: push.id, ...(push.namespace && { namespace: push.namespace, cluster: push.clusters[0] }) };
  const progress = open && !replaced && (await call("Progress", request).catch((error) => ({ unknown: [error.message] })));
  const only = push.namespace ?? push.onlyNamespaces?.join(", ");
  const entries = h("a", { href: `#ledger?${new URLSearchParams({ text: push.id })}` }, "Ledger");
  return h(
    "section",
    { class: "card padded" },
    h(
      "div",
      { class: "spread" },
      h("h3", {}, push.image, push.digest && [" ", faint(code(push.digest.slice(0, 19)))]),
      h(
        "div",
        { class: "buttons" },
        faint(time(push.received), push.sender && `, from ${push.sender}`, only && `, for ${only}`),
        entries,
        traceLink(push.traceparent?.split("-")[1]),
        replaced
          ? badge("pushed again since")
          : progress
            ? summary(progress)
            : h("a", { href: `#pushes?${new URLSearchParams(request)}` }, "Progress"),
      ),
    ),
    progress.unknown?.map((problem) => h("p", { class: "warn" }, problem)),
    progress.workloads &&
      table(
        progress.workloads,
        {
          Workload: (workload) => objectLink(workload.cluster, workload.workload),
          Cluster: (workload) => workload.cluster,
          State: (workload) => badge(workload.state),
          Why: explanation,
        },
        false,
      ),
  );
}

export function pushes(parameters) {
  return {
    title: "Pushes",
    async fetch() {
      const { pushes = [] } = await call("ListPushes");
      if (!pushes.length)
        return empty(
          "No push has been announced yet. Try ",
          code("sexton notify IMAGE"),
          ", or point a registry's webhook at this gateway.",
        );
      const reaches = (later, push) => !later.clusters && (!later.onlyNamespaces || `${later.onlyNamespaces}` === `${push.onlyNamespaces}`);
      const replaced = (push, i) => pushes.slice(0, i).some((later) => later.image === push.image && reaches(later, push) && !later.refuted);
      return Promise.all(pushes.map((push, i) => card(push, i < openedPushes || push.id === parameters.get("pushId"), replaced(push, i))));
    },
  };
}
