import { call, session } from "../api.js";
import { badge, code, empty, faint, h, table } from "../dom.js";
import { entryTable } from "./ledger.js";

// usualWorkers are shown in this order even while they have no queue. Any other worker is shown once it has one.
const usualWorkers = ["restarter", "deleter", "adopter", "finalizer"];
const workersIn = (queues = []) => [...new Set([...usualWorkers, ...queues.map((queue) => queue.worker)])];
const seconds = (value = 0) => `${Math.round(value)} s`;

// service shows how many instances of a service are up. Only a worker has a queue, and may be absent without harm.
function service(name, status, queue) {
  const isUp = (instance) => instance.service === name && ["ready", "standby"].includes(instance.state);
  const up = (status.services ?? []).filter(isUp).length;
  const health = up ? badge(`${up} up`, "good") : badge("none up", queue ? "" : "bad");
  return h("div", { class: "service" }, h("strong", {}, name), queue && faint(queue), health);
}

function queueOf(worker, queues = []) {
  const own = queues.filter((queue) => queue.worker === worker);
  const unfinished = own.reduce((sum, queue) => sum + (queue.unfinished ?? 0), 0);
  return unfinished ? `${unfinished} queued, lag ${seconds(Math.max(...own.map((queue) => queue.lagSeconds ?? 0)))}` : "idle";
}

export function overview() {
  let samples = [];
  // flow shows a counter's rate over the samples, which cover the last ten seconds.
  function flow(counter, label) {
    const [first, last] = [samples[0], samples.at(-1)];
    const rate = Math.max(0, ((last[counter] ?? 0) - (first[counter] ?? 0)) / ((last.at - first.at) / 1000));
    return h(
      "div",
      { class: "flow" },
      h("strong", {}, session.me.clusters || session.me.namespaces ? "–" : first === last ? "…" : rate.toFixed(rate < 10 ? 1 : 0)),
      `${label}/s`,
    );
  }
  return {
    title: "Overview",
    async fetch(status) {
      const [now, { entries = [] }] = await Promise.all([call("Flow"), call("Search")]);
      samples = [...samples.slice(-6), { ...now, at: performance.now() }];
      return [
        h(
          "div",
          { class: "card pipeline" },
          h("div", { class: "stage" }, service("gateway", status), service("watcher", status)),
          flow("facts", "facts"),
          h("div", { class: "stage" }, service("planner", status)),
          flow("commands", "commands"),
          h(
            "div",
            { class: "stage" },
            workersIn(now.queues).map((worker) => service(worker, status, queueOf(worker, now.queues))),
          ),
          flow("entries", "entries"),
          h(
            "div",
            { class: "stage" },
            h("a", { class: "service", href: "#ledger" }, h("strong", {}, "ledger")),
            status.services?.some((instance) => instance.service === "notifier") && service("notifier", status),
          ),
        ),
        h("h2", {}, "Clusters"),
        status.clusters
          ? table(status.clusters, {
              Cluster: (cluster) => cluster.name,
              Health: (cluster) => [cluster.ready ? badge("ready") : badge("not ready", "bad"), " ", faint(cluster.problem)],
              Queued: (cluster) => cluster.queued ?? 0,
              Lag: (cluster) => seconds(cluster.lagSeconds),
            })
          : empty("No watcher has reported a cluster yet. ", code("sexton doctor"), " says what is missing."),
        h("h2", {}, "Latest"),
        entries.length
          ? entryTable(entries.slice(0, 8))
          : empty(
              "Nothing has happened yet. Opt a workload in with ",
              code("kubectl annotate deployment web sexton.dev/refresh=auto"),
              ", or apply a rule.",
            ),
      ];
    },
  };
}
