// The page's token, and a reader's sign-in. Both hold for all tabs, and neither changes the address.

import { api } from "./api.js";
import { $, h } from "./dom.js";
import { serverName, t } from "./language.js";

const box = $("#sign-in");
const form = $("#sign-in form");
const otherTabs = new BroadcastChannel("access");
let drawn = "";

const tell = () => dispatchEvent(new Event("access"));

function tellAllTabs() {
  otherTabs.postMessage("");
  tell();
}

// It takes the token itself, or a whole link with it.
export function keepToken(text) {
  localStorage.token = text.includes("#token=") ? text.slice(text.indexOf("#token=") + "#token=".length).trim() : text;
}

export function askForToken(isNeeded) {
  const isNew = isNeeded && $("#token").hidden;
  $("#token").hidden = !isNeeded;
  document.body.classList.toggle("locked", isNeeded);
  if (isNew) $("#token input").focus();
}

// Returns whether somebody has signed in or out since it was last drawn.
export function drawSignIn({ servers, takes_passwords: takesPasswords }) {
  const [before, now] = [drawn, JSON.stringify(servers)];
  if (before === now) return false;
  drawn = now;
  const users = [...new Set(servers.map((each) => each.user).filter(Boolean))];
  const left = servers.filter((each) => !each.user).map((each) => each.server);
  $("#signed-in").hidden = !users.length;
  $("#signed-in span").textContent = users.join(", ");
  box.hidden = !left.length;
  box.open = !users.length;
  box.querySelector("summary").textContent = t("Sign in with your own account to see the files on {}", left.slice(0, 3).map(serverName).join(", "));
  form.elements.server.replaceChildren(...left.map((server) => h("option", { value: server }, server)));
  form.elements.server.closest("label").hidden = left.length < 2;
  form.hidden = !(takesPasswords && isSecureContext);
  box.querySelector("p").hidden = !form.hidden;
  if (!before && !users.length && !$("#query").q.value) offerSignIn();
  return Boolean(before);
}

export function offerSignIn() {
  box.open = true;
  if (!box.hidden && !form.contains(document.activeElement)) form.elements.user.focus({ preventScroll: true });
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const [button, problem] = [form.querySelector("button"), form.querySelector("[role=alert]")];
  const { part, ...given } = Object.fromEntries(new FormData(form));
  // A second press would be a second try.
  button.disabled = true;
  problem.textContent = "";
  try {
    await api("sign-in", {}, { ...given, server: part || given.server });
    form.reset();
    tellAllTabs();
  } catch (error) {
    problem.textContent = error.message;
    if (error.hasParts) form.elements.part.closest("label").hidden = false;
    form.elements.password.value = "";
    form.elements.password.focus();
  }
  button.disabled = false;
});

$("#signed-in button").addEventListener("click", () => api("sign-out", {}, {}).finally(tellAllTabs).catch(() => {}));

$("#token").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(event.target.elements.token.value);
  event.target.reset();
  tellAllTabs();
});

otherTabs.addEventListener("message", tell);
