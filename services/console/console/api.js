// Calls to the gateway's API, in Connect's JSON. The token lasts as long as the tab.

export const session = {
  token: sessionStorage.getItem("token") ?? "",
  // renewal is set after a sign-in through an issuer. It has the issuer, and any refresh token.
  renewal: JSON.parse(sessionStorage.getItem("renewal")),
  // me is the answer to Whoami, and cluster the one that is chosen, or "" for all.
  me: null,
  cluster: "",
};

export function setToken(token, renewal = null) {
  session.token = token;
  session.renewal = renewal;
  sessionStorage.setItem("renewal", JSON.stringify(renewal));
  sessionStorage.setItem("token", token);
}

export const mayAct = () => session.me?.scope === "admin";

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function send(path, request) {
  const response = await fetch(`../${path}`, { ...request, credentials: "omit" });
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Refusal(response.status, problem.message ?? problem.error ?? response.statusText);
  }
  return response;
}

export async function callSignIn(step, request) {
  const posting = request && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(request) };
  return (await send(`signin/${step}`, posting)).json();
}

let renewing;

// renew replaces a token that has been refused. Calls share one renewal, since an issuer may take a refresh token only once.
async function renew(refused) {
  if (session.token !== refused) return;
  renewing ??= callSignIn("refresh", session.renewal).finally(() => (renewing = null));
  const { token, refreshToken } = await renewing;
  if (session.token === refused) setToken(token, { ...session.renewal, refreshToken });
}

async function post(method, type, body, mayRenew = true) {
  const token = session.token;
  const headers = { "Content-Type": type };
  if (token) headers.Authorization = `Bearer ${token}`;
  const service = method === "LiftPause" ? "OperatorService" : "SextonService";
  try {
    return await send(`sexton.v1.${service}/${method}`, { method: "POST", headers, body });
  } catch (error) {
    if (error.status !== 401 || !mayRenew || !session.renewal?.refreshToken) throw error;
    await renew(token);
    return post(method, type, body, false);
  }
}

export async function call(method, request = {}) {
  const response = await post(method, "application/json", JSON.stringify({ cluster: session.cluster, ...request }));
  return response.json();
}

// entriesOf gathers a streamed answer, and gives each entry the other fields of its message.
// Each message has a byte of flags and four of length before it.
export async function entriesOf(method, fields = {}) {
  const request = new TextEncoder().encode(JSON.stringify({ cluster: session.cluster, ...fields }));
  const prefix = new DataView(new ArrayBuffer(5));
  prefix.setUint32(1, request.length);
  const response = await post(method, "application/connect+json", new Blob([prefix, request]));
  const answer = await response.arrayBuffer();
  const entries = [];
  for (let at = 0; at < answer.byteLength;) {
    const size = new DataView(answer).getUint32(at + 1);
    const message = JSON.parse(new TextDecoder().decode(answer.slice(at + 5, at + 5 + size)));
    if (message.error) throw new Refusal(503, message.error.message);
    const { entry, ...flags } = message;
    if (entry) entries.push({ ...entry, ...flags });
    at += 5 + size;
  }
  return entries;
}
