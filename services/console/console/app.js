// The frame around the pages: signing in, the header, and keeping the page up to date.

import { announce, pause, resume } from "./actions.js";
import { call, session, setToken } from "./api.js";
import { badge, code, faint, h, show } from "./dom.js";
import { attention } from "./pages/attention.js";
import { ledger } from "./pages/ledger.js";
import { overview } from "./pages/overview.js";
import { pushes } from "./pages/pushes.js";
import { rules } from "./pages/rules.js";
import { why } from "./pages/why.js";
import { comeBack, leaveFor, listIssuers } from "./signin.js";

// A page takes the address's parameters. It returns what stays as it is, and a function that fetches the rest.
const pages = { overview, pushes, ledger, rules, attention, why };
const tabs = { overview: "Overview", pushes: "Pushes", ledger: "Ledger", rules: "Rules", attention: "Needs you" };
const refreshEvery = 1500;
const ended = "Your sign-in has ended.";

const part = (selector) => document.querySelector(selector);
const knownClusters = new Set();
let current;

function route() {
  const [name, query] = location.hash.slice(1).split("?");
  return { name: Object.hasOwn(pages, name) ? name : "overview", parameters: new URLSearchParams(query) };
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("theme", theme);
}

function choice(label, options, chosen, choose) {
  return h(
    "select",
    { "aria-label": label, "data-key": label, onchange: (event) => choose(event.target.value) },
    options.map(([value, text]) => h("option", { value, selected: value === chosen && "" }, text)),
  );
}

function showFrame(status) {
  const waiting = (status.deadLetters ?? 0) + (status.rules ?? []).reduce((sum, rule) => sum + (rule.awaitingApproval ?? 0), 0);
  show(
    part("nav"),
    Object.entries(tabs).map(([name, label]) =>
      h(
        "a",
        { href: `#${name}`, "aria-current": route().name === name && "page" },
        label,
        name === "attention" && waiting > 0 && [" ", badge(waiting, "warn")],
      ),
    ),
  );

  for (const cluster of status.clusters ?? []) knownClusters.add(cluster.name);
  const clusters = session.me.clusters?.map((name) => [name, name]) ?? [
    ["", "All clusters"],
    ...[...knownClusters].sort().map((name) => [name, name]),
  ];
  const pauses = status.pauses ?? [];
  const scope = session.cluster ? { cluster: session.cluster } : {};
  show(
    part("#controls"),
    (knownClusters.size > 1 || session.me.clusters?.length > 1) &&
      choice("Cluster", clusters, session.cluster, (name) => {
        session.cluster = name;
        open();
      }),
    pause(scope, pauses),
    choice(
      "Theme",
      [
        ["", "System theme"],
        ["light", "Light"],
        ["dark", "Dark"],
      ],
      document.documentElement.dataset.theme,
      setTheme,
    ),
    session.me.name && [
      faint(`${session.me.name} (${[session.me.scope, session.me.namespaces?.join(", ")].filter(Boolean).join(" in ")})`),
      h("button", { "data-key": "out", onclick: () => signIn("") }, "Sign out"),
    ],
  );
  show(
    part("#pauses"),
    (status.troubles ?? []).map(({ result, cluster, message }) =>
      h("div", { class: result }, `${result === "problem" ? "Problem" : "Warning"}${cluster ? ` in cluster ${cluster}` : ""}: ${message}.`),
    ),
    pauses.map((paused) => h("div", {}, h("span", {}, announce(paused)), resume(paused))),
    (status.clusters ?? [])
      .filter((cluster) => cluster.pausedByAnnotation)
      .map((cluster) => h("div", {}, `Paused: cluster ${cluster.name}, by the annotation on kube-system.`)),
  );
}

async function refresh(page = current) {
  if (!page) return;
  clearTimeout(page.timer);
  try {
    if (!document.hidden || !page.shown) {
      const status = await call("Status");
      const content = await page.fetch(status);
      if (page !== current) return;
      showFrame(status);
      show(page.live, content);
      show(part("#trouble"));
      page.shown = true;
    }
  } catch (error) {
    if (page !== current) return;
    if (error.status === 401) return askForToken(session.renewal ? ended : "That token is no longer valid.");
    show(part("#trouble"), `This page is not up to date: ${error.message}. Trying again.`);
  }
  clearTimeout(page.timer);
  page.timer = setTimeout(() => page === current && refresh(page), refreshEvery);
}

function open() {
  if (!session.me) return;
  const { name, parameters } = route();
  show(part("#toast"));
  current = { ...pages[name](parameters), live: h("div", {}, faint("Loading…")) };
  document.title = `${current.title} · Sexton`;
  part("main").replaceChildren(h("h1", {}, current.title), current.fixed ?? "", current.live);
  (part("main [autofocus]") ?? part("main")).focus({ preventScroll: true });
  refresh();
}

const failedToSignIn = (error) => askForToken(`Signing in failed: ${error.message}.`);

async function offerIssuers(place) {
  const issuers = await listIssuers().catch(() => []);
  const button = (issuer) =>
    h("button", { class: "primary", onclick: () => leaveFor(issuer).catch(failedToSignIn) }, `Sign in with ${issuer.split("://")[1]}`);
  show(place, issuers.map(button));
}

function askForToken(problem) {
  setToken("");
  session.me = null;
  current = null;
  for (const selector of ["nav", "#controls", "#pauses", "#trouble"]) show(part(selector));
  const input = h("input", { name: "token", type: "password", required: "", autocomplete: "off" });
  const issuers = h("div", { class: "issuers" });
  offerIssuers(issuers);
  part("main").replaceChildren(
    h(
      "div",
      { class: "card sign-in" },
      h("h1", {}, "Sign in"),
      issuers,
      h(
        "form",
        {
          onsubmit(event) {
            event.preventDefault();
            signIn(input.value.trim());
          },
        },
        h("label", {}, "Token", input),
        h("button", { class: "primary" }, "Sign in"),
      ),
      problem && h("p", { class: "bad", role: "alert" }, problem),
      h(
        "p",
        { class: "faint" },
        "A token is ",
        code("SEXTON_TOKEN"),
        ", or one with the scope read or admin. You stay signed in until you close this tab.",
      ),
    ),
  );
  input.focus();
}

async function signIn(token, renewal) {
  setToken(token, renewal);
  try {
    session.me = await call("Whoami");
  } catch (error) {
    const refused = renewal ? ended : "That token is not known.";
    return askForToken(error.status === 401 ? token && refused : error.message);
  }
  if (session.me.scope === "push") return askForToken(`${renewal ? "You" : "That token"} may only announce pushes.`);
  session.cluster = session.me.clusters?.[0] ?? "";
  open();
}

setTheme(localStorage.getItem("theme") ?? "");
addEventListener("hashchange", open);
addEventListener("changed", () => refresh());
comeBack().then(() => signIn(session.token, session.renewal), failedToSignIn);
