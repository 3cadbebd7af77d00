import { undo } from "../actions.js";
import { call } from "../api.js";
import { badge, empty, explanation, faint, h, objectLink, table, time } from "../dom.js";

const results = ["", "done", "skipped", "waiting", "held", "dryRun", "failed"];

export function entryTable(entries, buttons = undo) {
  const severalClusters = new Set(entries.map((entry) => entry.cluster)).size > 1;
  const someActor = entries.some((entry) => entry.actor);
  return table(entries, {
    Time: (entry) => time(entry.time),
    ...(severalClusters && { Cluster: (entry) => entry.cluster ?? "all" }),
    Action: (entry) => entry.action,
    Target: (entry) => objectLink(entry.cluster, entry.target),
    Rule: (entry) => entry.rule,
    Result: (entry) => badge(entry.result),
    ...(someActor && { By: (entry) => entry.actor }),
    Why: explanation,
    "": buttons,
  });
}

export function ledger(parameters) {
  const search = Object.fromEntries(parameters);
  const field = (label, name, more) => h("label", {}, label, h("input", { name, value: search[name], size: 14, ...more }));
  function onsubmit(event) {
    event.preventDefault();
    const fields = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
    location.hash = `ledger?${new URLSearchParams(fields.filter(([, value]) => value))}`;
  }
  return {
    title: "Ledger",
    fixed: h(
      "form",
      { onsubmit, role: "search" },
      field("Text", "text", { type: "search", autofocus: "", placeholder: "A reason, a message, an id" }),
      field("Namespace", "namespace"),
      field("Exact name", "name"),
      field("Rule", "rule"),
      h(
        "label",
        {},
        "Result",
        h(
          "select",
          { name: "result" },
          results.map((value) => h("option", { value, selected: value === search.result && "" }, value || "any")),
        ),
      ),
      h("button", { class: "primary" }, "Search"),
    ),
    async fetch() {
      const { entries = [], before } = await call("Search", search);
      const older =
        before &&
        h(
          "a",
          { href: `#ledger?${new URLSearchParams({ ...search, before })}` },
          entries.length < 100 ? "Search further back" : "Older entries",
        );
      if (entries.length) return [entryTable(entries), h("p", {}, older || faint("That is all that the ledger has kept."))];
      if (older) return empty("Nothing matches among the newer entries. ", older);
      return empty(
        parameters.size ? "No entry matches." : "The ledger is empty. It gets an entry for all that Sexton does, skips or fails at.",
      );
    },
  };
}
