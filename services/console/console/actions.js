// What an admin can do. For other tokens there are no buttons, and the API would refuse.
//
// A button holds on to what was on the page when it was pressed, and sends just that, however long its dialog stays open.

import { call, mayAct, session } from "./api.js";
import { describe, h, plural, show, time } from "./dom.js";

let toastTimer;

function toast(text) {
  const element = document.querySelector("#toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 10_000);
}

// ask resolves to the reason, which may be empty, or to null if the person cancels.
function ask(label, question) {
  const dialog = document.querySelector("dialog");
  const reason = h("input", { name: "reason", maxlength: 500, autocomplete: "off" });
  dialog.returnValue = "";
  dialog.replaceChildren(
    h("p", {}, question),
    h("label", {}, "Reason, for the ledger (optional)", reason),
    h(
      "div",
      { class: "buttons" },
      h("button", { onclick: () => dialog.close(), autofocus: "" }, "Cancel"),
      h("button", { onclick: () => dialog.close("yes"), class: "primary" }, label),
    ),
  );
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" ? reason.value : null);
  });
}

// button asks the question, if there is one, calls run with the reason, and shows what that returns.
// The key must change with what run acts on, since a page that looks the same keeps its buttons.
function button(label, key, question, run) {
  return (
    mayAct() &&
    h(
      "button",
      {
        "data-key": `${label} ${key}`,
        async onclick() {
          const reason = question ? await ask(label, question) : "";
          if (reason === null) return;
          toast(await run(reason).catch((error) => `${label} failed: ${error.message}`));
          dispatchEvent(new Event("changed"));
        },
      },
      label,
    )
  );
}

const joinMessages = (...all) => all.filter(Boolean).join(" ");
const nouns = { setImage: "change of tag" };
const theAction = ({ action, target, cluster }) => `the ${nouns[action] ?? action} of ${describe(target)} in cluster ${cluster}`;

// decide takes no rule, so that no list of ids can come to mean all that a rule holds. releases is set if the ids
// include a rule's ticket.
async function decide(request, releases) {
  const { count = 0, stale = 0, released = [], inFlight = 0 } = await call("Decide", request);
  return joinMessages(
    `${request.approve ? "Approved" : "Rejected"} ${plural(count, "action")}.`,
    released.length > 0 && "The rule is no longer held as a whole.",
    releases && !released.length && "The rule stays held as a whole, since it holds actions that you were not shown.",
    stale > 0 && `${stale} had changed or been answered since you were asked, and stayed as ${stale === 1 ? "it was" : "they were"}.`,
    inFlight > 0 && "A worker had been given it. If it was making the change just then, the ledger shows that.",
  );
}

export const awaitsStage = ({ reason }) => reason === "AwaitingStage";

// answers returns the buttons for one held action. With heldOnly, an approval does not take back someone else's rejection.
export function answers(entry) {
  const { cluster, id } = entry;
  const warning = awaitsStage(entry) && "It will not wait for its stage to be ready, or for the soak.";
  return h(
    "div",
    { class: "buttons" },
    button("Approve", id, joinMessages(`Approve ${theAction(entry)}?`, warning), (reason) =>
      decide({ cluster, ids: [id], heldOnly: true, approve: true, reason }),
    ),
    button("Reject", id, `Reject ${theAction(entry)}?`, (reason) => decide({ cluster, id, reason })),
  );
}

// fingerprint is a short key for many ids.
function fingerprint(ids) {
  let hash = 0;
  for (const character of ids.join()) hash = (Math.imul(hash, 31) + character.codePointAt(0)) | 0;
  return `${ids.length} ${hash}`;
}

// answersToAll returns the buttons for the actions that a rule holds. A ticket stands for the rule as a whole.
export function answersToAll({ cluster, rule, ticket }, held) {
  const ids = held.map((entry) => entry.id);
  const key = `${cluster} ${rule} ${ticket} ${fingerprint(ids)}`;
  const what = `the ${plural(ids.length, "action")} that ${rule} holds in cluster ${cluster}`;
  const send = (fields, releases) => decide({ cluster, ids, heldOnly: true, ...fields }, releases);
  const approve = (reason) => send({ ids: ticket ? [...ids, ticket] : ids, approve: true, reason }, ticket);
  const later = "What is held later is not covered.";
  return h(
    "div",
    { class: "buttons" },
    button("Approve all", key, `Approve ${what}? ${ticket ? "The rule will then act by itself again." : later}`, approve),
    ids.length > 0 && button("Reject all", key, `Reject ${what}? ${later}`, (reason) => send({ reason })),
  );
}

export const isRefusal = ({ id, reason }) => Boolean(id) && ["RejectedByOperator", "Dropped"].includes(reason);

export function takeBack(entry) {
  const { cluster, id } = entry;
  const question = `Take back the ${entry.reason === "Dropped" ? "drop" : "rejection"}, and approve ${theAction(entry)}?`;
  return button("Take back", id, question, (reason) => decide({ cluster, id, approve: true, reason }));
}

export function resolutions(entry) {
  const { id, cluster, action } = entry;
  const resolve = (resolution, result) => (reason) => call("ResolveDead", { cluster, id, resolution, reason }).then(() => result);
  const question = action === "decode" ? "Give up this message, which could not be read?" : `Give up ${theAction(entry)}?`;
  return h(
    "div",
    { class: "buttons" },
    action !== "decode" && button("Retry", id, "", resolve("RESOLUTION_RETRY", "It will be decided afresh.")),
    button("Drop", id, question, resolve("RESOLUTION_DROP", "It is dropped.")),
  );
}

export function undo({ id, cluster, action, target, undoable }) {
  const isDelete = action === "delete" || action === "evict";
  const question = isDelete
    ? `Bring back ${describe(target)} in cluster ${cluster}? The rule that deleted it will then leave it alone.`
    : `Put back the image that ${describe(target)} in cluster ${cluster} ran before? Its pods are replaced, even during a pause.`;
  return (
    undoable &&
    button("Undo", id, question, async (reason) => {
      const { restoration } = await call("Undo", { cluster, id, reason });
      const outcome = isDelete ? `${describe(target)} is back.` : `${describe(target)}: ${restoration.entry.message}.`;
      return joinMessages(outcome, ...(restoration.caveats ?? []));
    })
  );
}

export function describePause({ cluster, rule, namespaces, reason }) {
  if (reason) return `everything (${reason})`;
  const places = namespaces && `${/[,*]/.test(namespaces) ? "namespaces" : "namespace"} ${namespaces.join(", ")}`;
  return [rule, places, cluster && `cluster ${cluster}`].filter(Boolean).join(" in ") || "everything";
}

// fullScope says what describePause leaves unsaid, since the page may be showing one cluster.
const fullScope = (scope) => describePause(scope) + (scope.cluster ? "" : ", in all clusters");

const originOf = ({ actor = "an operator", note, time: at }) => at && [`By ${actor} at `, time(at), note ? `: ${note}` : "."];

const storeIs = { StoreRestored: "older than its clusters", StoreDamaged: "damaged" };

// announce tells of an operator's pause, or of a hold, which is a pause with a reason.
export const announce = (paused) =>
  paused.reason
    ? [
        "Held since ",
        time(paused.time),
        `: the store is ${storeIs[paused.reason]} (${paused.reason}): ${paused.note}. Repeat what is lost, then resume.`,
      ]
    : [`Paused: ${describePause(paused)}. `, originOf(paused)];

// pause offers to pause a scope, or for a token with namespaces its own part of that, unless just that is paused.
export function pause(asked, pauses = []) {
  const scope = { namespaces: session.me.namespaces, ...asked };
  if (pauses.some((other) => describePause(other) === describePause(scope))) return false;
  const question = `Pause ${fullScope(scope)}? Pushes are still taken, and applied afterwards.`;
  return button("Pause", describePause(scope), question, async (reason) => {
    const response = await call("SetPause", { scope, paused: true, reason });
    return joinMessages(
      `Paused ${describePause(response.scope ?? scope)}.`,
      ...(response.warnings ?? []).map((warning) => `Warning: ${warning}.`),
    );
  });
}

// resume lifts just this pause. A token for some clusters or namespaces cannot lift one of all.
export function resume(paused) {
  const what = describePause(paused);
  const question = `Resume ${fullScope(paused)}? What has waited goes ahead at once, unless another pause covers it.`;
  return (
    (paused.cluster || !session.me.clusters) &&
    (paused.namespaces || !session.me.namespaces) &&
    button("Resume", `${what} ${paused.time}`, question, async (reason) => {
      const {
        result: { lifted, pauses = [] },
      } = await call("LiftPause", { scope: paused, reason });
      // A token sees a wider pause cut down to its own namespaces.
      const stays = pauses.some((other) => other.time === paused.time && describePause(other) === what);
      const notLifted = stays ? "This token may not lift that pause." : `The pause of ${what} had been lifted already.`;
      return joinMessages(
        lifted ? `Lifted the pause of ${what}.` : notLifted,
        pauses.length > 0 && `Still paused: ${pauses.map(describePause).join("; ")}.`,
      );
    })
  );
}
