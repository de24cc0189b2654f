// Routing, polling, and the page's controls.

import { $, api, command, redraw, route, say } from "./dom.js";
import { failures } from "./failures.js";
import { drawState, drawStatus } from "./live.js";
import { changes, record, search, tree } from "./results.js";
import { seeds, submitSeed } from "./seeds.js";

// A view has `load`, which gives the nodes of its section, or of the element that `into` names.
// It may have `open` for before that, `opened` for after, and `isLive` if it is to be polled.
const READ_ONLY = document.body.classList.contains("read-only");
const VIEWS = READ_ONLY ? { search, tree, changes, record } : { live: {}, seeds, failures, search, tree, changes, record };
const SILENCE_MS = 4000;
const problems = { view: "", status: "" };
let paused = false;
let heardAt = new Date();
// Each drawing has a number, so that an answer which comes after a newer question is dropped.
let drawings = 0;
let isLoading = false;

function report(source, message) {
  problems[source] = message ?? "";
  const text = problems.status || problems.view;
  if ($("#problem").textContent !== text) $("#problem").textContent = text;
  $("#problem").hidden = !text;
}

function address() {
  const [name, query] = location.hash.slice(1).split("?");
  return [Object.hasOwn(VIEWS, name) ? name : Object.keys(VIEWS)[0], Object.fromEntries(new URLSearchParams(query))];
}

const boxOf = (name) => $(VIEWS[name].into ?? `#${name}`);

// Returns whether this drawing is still the latest.
async function draw() {
  const [[name, query], own] = [address(), ++drawings];
  if (!VIEWS[name].load) return true;
  isLoading = true;
  const [nodes, problem] = await VIEWS[name].load(query).then((found) => [found], (error) => [null, error.message]);
  if (own !== drawings) return false;
  isLoading = false;
  if (nodes) redraw(boxOf(name), nodes);
  report("view", problem);
  return true;
}

async function navigate() {
  if (location.hash.startsWith("#token=")) {
    sessionStorage.token = location.hash.slice("#token=".length);
    history.replaceState(null, "", `#${Object.keys(VIEWS)[0]}`);
  }
  const [[name, query], before] = [address(), history.state];
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== name;
  $("#seed").hidden = !["live", "seeds"].includes(name);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  report("view", "");
  say("");
  $("#seed output").textContent = "";
  isLoading = false;
  if (VIEWS[name].load) boxOf(name).replaceChildren();
  VIEWS[name].open?.(query);
  if (!(await draw())) return;
  const links = [...$(`#${name}`).querySelectorAll("a")];
  const left = links.find((link) => link.getAttribute("href") === before?.href);
  if (left || name !== "search") (left ?? $(`#${name}`)).focus({ preventScroll: true });
  scrollTo(0, before?.place ?? 0);
  if (!before) VIEWS[name].opened?.();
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
    [paused, heardAt, command.flags] = [status.paused, new Date(), status.flags];
    if (READ_ONLY) {
      drawState("");
      document.title = $("#name").textContent = status.name;
    } else drawStatus(status);
    report("status", status.warning);
    const [name, query] = address();
    if (wasCutOff && problems.view) navigate();
    else if (!isLoading && VIEWS[name].isLive?.(query)) draw();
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
  const target = route("search", Object.entries(fields).filter(([, value]) => value));
  if (location.hash === target) {
    history.replaceState(null, "");
    navigate();
  } else location.hash = target;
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
  const link = event.target.closest("a");
  if (link) history.replaceState({ place: scrollY, href: link.getAttribute("href") }, "");
});

addEventListener("steered", () => draw().then(refresh));
addEventListener("hashchange", navigate);
navigate();
poll();
