// Routing, polling, and the page's controls.

import { $, api, route } from "./dom.js";
import { drawStatus } from "./live.js";
import { showRecord, showSearch, showTree } from "./results.js";

const VIEWS = { live: async () => {}, search: showSearch, tree: showTree, record: showRecord };
const problems = { view: "", status: "" };
let paused = false;

function report(source, message) {
  problems[source] = message ?? "";
  const text = problems.status || problems.view;
  if ($("#problem").textContent !== text) $("#problem").textContent = text;
  $("#problem").hidden = !text;
}

function navigate() {
  if (location.hash.startsWith("#token=")) {
    sessionStorage.token = decodeURIComponent(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#live");
  }
  const [name, query] = location.hash.slice(1).split("?");
  const view = Object.hasOwn(VIEWS, name) ? name : "live";
  for (const each of Object.keys(VIEWS)) $(`#${each}`).hidden = each !== view;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
  }
  report("view", "");
  scrollTo(0, 0);
  VIEWS[view](Object.fromEntries(new URLSearchParams(query)))
    .catch((error) => report("view", error.message));
}

async function refresh() {
  try {
    const status = await api("status");
    paused = status.paused;
    drawStatus(status);
    report("status", status.warning);
  } catch (error) {
    report("status", error instanceof TypeError ? "crawler ui does not answer." : error.message);
  }
}

async function poll() {
  await refresh();
  setTimeout(poll, document.hidden ? 10000 : 1000);
}

function onSubmit(selector, act) {
  $(selector).addEventListener("submit", (event) => {
    event.preventDefault();
    act(Object.fromEntries(new FormData(event.target)), event.target);
  });
}

onSubmit("#query", (fields) => {
  if (location.hash === route("search", fields)) navigate();
  else location.hash = route("search", fields);
});

onSubmit("#token", ({ token }) => {
  sessionStorage.token = token;
  refresh().then(navigate);
});

onSubmit("#seed", async (fields, form) => {
  const output = form.querySelector("output");
  try {
    const { url } = await api("seed", {}, fields);
    form.reset();
    [output.className, output.textContent] = ["quiet", `Added ${url}`];
  } catch (error) {
    [output.className, output.textContent] = ["warn", error.message];
  }
});

$("#pause").addEventListener("click", () => {
  api(paused ? "resume" : "pause", {}, {}).then(refresh, (error) => report("view", error.message));
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, select")) return;
  event.preventDefault();
  if ($("#search").hidden) location.hash = "search";
  else $("#query").q.focus();
});

addEventListener("hashchange", navigate);
navigate();
poll();
