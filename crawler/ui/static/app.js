// Routing, polling, and the page's controls.

import { askForToken, drawSignIn, keepToken, offerSignIn } from "./access.js";
import { NO_ANSWER, api } from "./api.js";
import { changes } from "./changes.js";
import { $, command, onPress, redraw, route, say } from "./dom.js";
import { failures } from "./failures.js";
import { READ_ONLY, t } from "./language.js";
import { drawState, drawStatus } from "./live.js";
import { record } from "./record.js";
import { search, tree } from "./results.js";
import { seeds, submitSeed } from "./seeds.js";

// A view has `load`, which gives the nodes of its section, or of the element that `into` names.
// It may have `open` for before that, `opened` for after, `title`, and `isLive` if it is to be polled.
const VIEWS = READ_ONLY ? { search, tree, changes, record } : { live: {}, seeds, failures, search, tree, changes, record };
const SILENCE_MS = 4000;
const POLL_MS = READ_ONLY ? 3000 : 1000;
const TYPING_MS = 300;
const problems = { view: "", status: "" };
let paused = false;
let heardAt = new Date();
let isOut = false; // The server has not answered, or has asked for the token.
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
  const [name, query] = location.hash.slice(1).split(/\?(.*)/s);
  return [Object.hasOwn(VIEWS, name) ? name : Object.keys(VIEWS)[0], Object.fromEntries(new URLSearchParams(query))];
}

const boxOf = (name) => $(VIEWS[name].into ?? `#${name}`);

// Returns whether this drawing is still the latest.
async function draw() {
  const [[name, query], own] = [address(), ++drawings];
  if (!VIEWS[name].load) return true;
  isLoading = true;
  boxOf(name).ariaBusy = !boxOf(name).children.length;
  const [nodes, error] = await VIEWS[name].load(query).then((found) => [found], (failure) => [null, failure]);
  if (own !== drawings) return false;
  isLoading = boxOf(name).ariaBusy = false;
  if (nodes) redraw(boxOf(name), nodes);
  report("view", error?.message);
  drawTitle();
  if (error?.code === "not_found") offerSignIn();
  return !error;
}

function drawTitle() {
  if (READ_ONLY) document.title = VIEWS[address()[0]].title?.() ?? $("#name").textContent;
}

async function navigate() {
  if (location.hash.startsWith("#token=")) {
    keepToken(location.hash);
    history.replaceState(null, "", location.pathname);
    refresh();
  }
  const [[name, query], before] = [address(), history.state];
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== name;
  $("#seed").hidden = !["live", "seeds"].includes(name);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  showFilter(name, query);
  report("view", "");
  say("");
  $("#seed output").textContent = "";
  isLoading = false;
  // No view keeps what an earlier reader has seen.
  for (const each of Object.keys(VIEWS)) if (VIEWS[each].load) boxOf(each).replaceChildren();
  VIEWS[name].open?.(query);
  if (!(await draw())) return;
  const links = [...$(`#${name}`).querySelectorAll("a")];
  const left = links.find((link) => link.getAttribute("href") === before?.href);
  if (left || name !== "search") (left ?? $(`#${name}`)).focus({ preventScroll: true });
  scrollTo(0, before?.place ?? 0);
  if (!before) VIEWS[name].opened?.(query);
}

function showFilter(view, query) {
  const labels = [...$("#filter").querySelectorAll("label")];
  for (const label of labels) {
    label.hidden = !label.dataset.for.split(" ").includes(view);
    label.control.value = query[label.control.name] ?? "";
  }
  $("#filter").hidden = labels.every((label) => label.hidden);
}

function applyFilter() {
  const [name, { offset, before, ...query }] = address();
  const typed = Object.fromEntries(new FormData($("#filter")));
  history.replaceState(null, "", route(name, Object.entries({ ...query, ...typed }).filter(([, value]) => value)));
  draw();
}

function cutOff(error) {
  const needsToken = Boolean(error.code?.endsWith("_token"));
  isOut = true;
  askForToken(needsToken);
  if (READ_ONLY) return report("status", error.message);
  drawState(needsToken ? "locked" : "cut off");
  document.title = `${needsToken ? "locked" : "cut off"} · crawler`;
  const since = `This page is cut off, and shows the crawl as it was at ${heardAt.toLocaleTimeString()}.`;
  report("status", needsToken ? error.message : `${since} ${error.message}`);
}

async function refresh() {
  const silence = setTimeout(cutOff, SILENCE_MS, new Error(NO_ANSWER));
  try {
    const status = await api("status");
    const wasOut = isOut;
    [paused, heardAt, command.flags, isOut] = [status.paused, new Date(), status.flags, false];
    askForToken(false);
    const isAnotherReader = READ_ONLY && drawSignIn(status);
    if (!READ_ONLY) drawStatus(status);
    else if (status.name !== "sites") $("#name").textContent = status.name;
    drawTitle();
    report("status", status.warning);
    const [name, query] = address();
    if (isAnotherReader || (wasOut && problems.view)) {
      history.replaceState(null, "");
      navigate();
    } else if (!isLoading && VIEWS[name].isLive?.(query)) draw();
  } catch (error) {
    cutOff(error);
  } finally {
    clearTimeout(silence);
  }
}

async function poll() {
  await refresh();
  setTimeout(poll, document.hidden ? 10000 : POLL_MS);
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

onSubmit("#seed", submitSeed);
onSubmit("#filter", applyFilter);

let typing;
$("#filter").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(applyFilter, TYPING_MS);
});
addEventListener("hashchange", () => clearTimeout(typing));

onPress($("#pause")).act = () => api(paused ? "resume" : "pause", {}, {});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, select, dialog")) return;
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

if (READ_ONLY) document.title = $("#name").textContent = t("Document search");
addEventListener("steered", () => draw().then(refresh));
addEventListener("access", refresh);
addEventListener("hashchange", navigate);
navigate();
poll();
