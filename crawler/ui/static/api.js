// Asks the server, and puts its refusals into the reader's words.

import { READ_ONLY, counted, serverName, t } from "./language.js";

const TROUBLES = {
  away: "{} does not answer, so its files are not shown. Try again in a minute.",
  busy: "{} is busy, so its files are not shown. Try again in a minute.",
  untrusted: "{} cannot be reached safely, so its files are not shown. Please tell your administrator.",
  refused: "{} no longer accepts your password. Sign in again.",
};
const FOR_READERS = {
  needs_token: "Enter the access key for this page, or paste the link that you were given.",
  wrong_token: "That access key is wrong.",
  not_found: "There is no such document, or you have no access to it.",
  refused: "The server has refused that name or password.",
  away: "The server does not answer. Try again in a minute.",
  busy: "The server is busy. Try again in a minute.",
  untrusted: "The server cannot be reached safely. Please tell your administrator.",
  never_asks: "This site does not ask for a password, so nobody can sign in. Please tell your administrator.",
  plain_http: "This address is not encrypted, so it takes no passwords. Ask your administrator for its https:// address.",
};

export const NO_ANSWER = READ_ONLY ? t("The search service does not answer. This page will try again.") : "crawler ui does not answer.";

// Says what an answer has left out, for a cause that the reader may know.
export const gapsIn = ({ troubles = {}, is_cut_short: isCutShort }) => [
  ...Object.entries(troubles).map(([server, trouble]) => t(TROUBLES[trouble], serverName(server))),
  isCutShort && t("There was no time to check everything. Use more words, or choose a folder."),
].filter(Boolean).join(" ");

function wordsFor(refusal, status) {
  if (!READ_ONLY) return refusal.error;
  if (refusal.code === "too_many") {
    const wait = counted(Math.ceil(refusal.seconds / 60), "minute");
    return t("Too many wrong passwords. So that your account is not locked, wait {}.", wait);
  }
  if (refusal.tries_left < 2) {
    const next = refusal.tries_left ? "One more wrong try, and you will have to wait half an hour." : "Please wait half an hour before you try again.";
    return `${t(FOR_READERS.refused)} ${t(next)}`;
  }
  if (gapsIn(refusal)) return gapsIn(refusal);
  if (refusal.needs_sign_in) return t("Sign in to open this document.");
  if (refusal.code) return t(FOR_READERS[refusal.code]);
  return status >= 500 ? t("That cannot be shown just now. Try again in a minute.") : t("That was not understood: {}", refusal.error);
}

export async function api(name, query = {}, body = undefined) {
  const headers = { "Content-Type": "application/json" };
  if (localStorage.token) headers.Authorization = `Bearer ${encodeURIComponent(localStorage.token)}`;
  let response, answer;
  try {
    response = await fetch(`api/v1/${name}?${new URLSearchParams(query)}`, {
      headers,
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      signal: name === "status" ? AbortSignal.timeout(60000) : undefined,
    });
    answer = await response.json(); // A proxy answers with a page of its own.
  } catch {
    throw new Error(NO_ANSWER);
  }
  if (!response.ok) throw Object.assign(new Error(wordsFor(answer, response.status)), { code: answer.code, hasParts: answer.has_parts });
  return answer;
}
