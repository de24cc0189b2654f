// Routing, polling, and the page's controls.

import { $, api, route } from "./dom.js";
import { drawState, drawStatus } from "./live.js";
import { showFailures, showRecord, showSearch, showTree } from "./results.js";
import { showSeeds, submitSeed } from "./seeds.js";

const VIEWS = {
  live: async () => {}, seeds: showSeeds, failures: showFailures, search: showSearch, tree: showTree, record: showRecord,
};
const SILENCE_MS = 4000;
const problems = { view: "", status: "" };
let paused = false;
let heardAt = new Date();

function report(source, message) {
  problems[source] = message ?? "";
  const text = problems.status || problems.view;
  if ($("#problem").textContent !== text) $("#problem").textContent = text;
  $("#problem").hidden = !text;
}

function address() {
  const [name, query] = location.hash.slice(1).split("?");
  return [Object.hasOwn(VIEWS, name) ? name : "live", Object.fromEntries(new URLSearchParams(query))];
}

async function navigate() {
  if (location.hash.startsWith("#token=")) {
    sessionStorage.token = location.hash.slice("#token=".length);
    history.replaceState(null, "", "#live");
  }
  const [[view, query], place] = [address(), history.state?.place ?? 0];
  for (const each of Object.keys(VIEWS)) $(`#${each}`).hidden = each !== view;
  $("#seed").hidden = !["live", "seeds"].includes(view);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
  }
  report("view", "");
  $("#seed output").textContent = "";
  await VIEWS[view](query).catch((error) => report("view", error.message));
  scrollTo(0, place);
}

function cutOff(why) {
  drawState("cut off");
  document.title = "cut off · crawler";
  const since = `This page is cut off, and shows the crawl as it was at ${heardAt.toLocaleTimeString()}.`;
  report("status", $("#token").hidden ? `${since} ${why}` : why);
}

async function refresh() {
  const silence = setTimeout(cutOff, SILENCE_MS, "crawler ui does not answer.");
  try {
    const status = await api("status");
    const wasCutOff = $("#state").textContent === "cut off";
    [paused, heardAt] = [status.paused, new Date()];
    drawStatus(status);
    report("status", status.warning);
    if (wasCutOff && problems.view) navigate();
    else if (address()[0] === "seeds") showSeeds(address()[1]).catch(() => {});
  } catch (error) {
    cutOff(error.message);
  } finally {
    clearTimeout(silence);
  }
}

async function poll() {
  await refresh();
  setTimeout(poll, document.hidden ? 10000 : 1000);
}

function onSubmit(selector, act) {
  $(selector).addEventListener("submit", (event) => {
    event.preventDefault();
    act(Object.fromEntries(new FormData(event.target)));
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

onSubmit("#seed", submitSeed);

$("#pause").addEventListener("click", () => {
  api(paused ? "resume" : "pause", {}, {}).then(refresh, (error) => report("view", error.message));
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, select")) return;
  event.preventDefault();
  if ($("#search").hidden) location.hash = "search";
  else $("#query").q.focus();
});

// Going back finds a view empty at first, so the browser cannot restore the place by itself.
history.scrollRestoration = "manual";
addEventListener("click", (event) => {
  if (event.target.closest("a")) history.replaceState({ place: scrollY }, "");
});

addEventListener("hashchange", navigate);
navigate();
poll();
