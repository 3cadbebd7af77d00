// Signing in through an issuer. The gateway makes the calls to it, and this tab keeps the secrets of the attempt.

import { callSignIn, setToken } from "./api.js";

const redirectUri = location.origin + location.pathname;

export const listIssuers = () => callSignIn("issuers").then(({ issuers }) => issuers);

export async function leaveFor(issuer) {
  const { url, ...secrets } = await callSignIn("start", { issuer, redirectUri });
  sessionStorage.setItem("attempt", JSON.stringify({ issuer, page: location.hash, ...secrets }));
  location.assign(url);
}

// comeBack takes the token of a sign-in, if an issuer has just sent the browser here, and returns to the page that was asked for.
export async function comeBack() {
  const returned = new URLSearchParams(location.search);
  if (!returned.has("state")) return;
  const { issuer, page = "", state, verifier, nonce } = JSON.parse(sessionStorage.getItem("attempt") ?? "{}");
  sessionStorage.removeItem("attempt");
  history.replaceState(null, "", redirectUri + page);
  const isFromIssuer = !returned.has("iss") || returned.get("iss").replace(/\/$/, "") === issuer;
  if (returned.get("state") !== state || !isFromIssuer) throw new Error("that sign-in was not begun in this tab");
  if (!returned.has("code")) throw new Error(`the issuer refused: ${returned.get("error_description") ?? returned.get("error")}`);
  const { token, refreshToken } = await callSignIn("finish", { issuer, redirectUri, code: returned.get("code"), verifier, nonce });
  setToken(token, { issuer, refreshToken });
}
