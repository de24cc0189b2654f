// Elements are built from nodes and strings, never from markup, so crawled text stays text.

import { api } from "./api.js";
import { LOCALE, number, t } from "./language.js";

export const $ = (selector) => document.querySelector(selector);

const SVG_TAGS = new Set(["svg", "line", "text", "polyline", "polygon"]);

export function h(tag, attributes, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) element.setAttribute(name, value);
  element.append(...children.flat(2).filter(Boolean));
  return element;
}

// In the browser's own time zone. A day without a time has none.
export const moment = (time) => time && new Date(time).toLocaleString(LOCALE, { dateStyle: "medium", timeStyle: "short" });
export function day(time) {
  const date = new Date(time ?? NaN);
  return isNaN(date) ? time : date.toLocaleDateString(LOCALE, { dateStyle: "medium", timeZone: time.length > 10 ? undefined : "UTC" });
}

export function bytes(size) {
  if (size == null) return "";
  const power = Math.min(Math.floor(Math.log10(size || 1) / 3), 4);
  return `${number(size / 1000 ** power)} ${t(["B", "kB", "MB", "GB", "TB"][power])}`;
}

// Escapes that are not UTF-8 stay as they are.
export const readable = (url) =>
  url.startsWith("\\\\") ? url : url.replace(/(%[\da-f]{2})+/gi, (escapes) => {
    try {
      // On a file server, `#` and `?` are only parts of a name.
      return (url.startsWith("http") ? decodeURI : decodeURIComponent)(escapes);
    } catch {
      return escapes;
    }
  });

export const route = (view, query) => `#${view}?${new URLSearchParams(query)}`;

export const recordLink = (url, text = readable(url)) => h("a", { href: route("record", { url }) }, text);

// Only such an address can be opened without running anything.
export const outsideLink = (url, text = readable(url)) =>
  /^(https?|ftp):\/\//.test(url) ? h("a", { href: url, rel: "noreferrer", target: "_blank" }, text) : text;

export const aside = (...text) => h("div", { class: "quiet" }, ...text);
export const warning = (text) => text && h("div", { class: "warn" }, text);

// Crawled text is marked by offsets, which count code points. JavaScript's strings do not.
export function marked(text, spans) {
  const characters = [...text];
  const piece = (start, end) => characters.slice(start, end).join("");
  let position = 0;
  const parts = spans.flatMap(([start, end]) => {
    const before = piece(position, start);
    position = end;
    return [before, h("mark", {}, piece(start, end))];
  });
  return [...parts, piece(position)];
}

export const badge = (change) => change && h("span", { class: `badge ${change}` }, t(change));

// The flags by which a command finds this crawl. They come with the status.
export const command = { flags: "" };

export const hint = (text) => text.replace(/`(crawler [^`]*)`/g, (_, words) => `${words} ${command.flags}`).replaceAll("`", "");

const SAID_MS = 20000;
let saying;

export function say(text) {
  $("#said").textContent = text;
  clearTimeout(saying);
  saying = setTimeout(() => ($("#said").textContent = ""), SAID_MS);
}

// What `act` returns, or why it has failed, is said where it is in view. The view is then drawn again.
export function button(text, act) {
  const element = h("button", { type: "button", class: "small" }, text);
  element.act = act;
  return onPress(element);
}

// A button may become its opposite, so the second half of a double click must not reach it.
export function onPress(element) {
  element.addEventListener("click", async (event) => {
    if (event.detail > 1 || element.isBusy) return;
    element.isBusy = true;
    try {
      const said = await element.act();
      say(typeof said === "string" ? said : "");
    } catch (error) {
      say(error.message);
    }
    element.isBusy = false;
    dispatchEvent(new Event("steered"));
  });
  return element;
}

// Returns whether the person has agreed.
export function ask(question, action) {
  const dialog = $("#question");
  $("#asked").textContent = question;
  dialog.querySelector(".danger").textContent = action;
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onsubmit = dialog.oncancel = (event) => resolve(event.submitter?.value === "yes");
  });
}

// Why what was just queued is not being fetched, as the end of a sentence.
export function whyNotNow({ held, workers }) {
  if (held) return hint(`, but ${held}`);
  return workers ? "" : hint(", and waits for a worker: `crawler run`");
}

export const retryButton = (text, which, then = () => {}) =>
  button(text, async () => {
    const answer = await api("retry", {}, which);
    then();
    return `Queued ${number(answer.queued)}${whyNotNow(answer)}`;
  });

export function pager(view, query, { total, per_page: size, has_uncounted: hasUncounted }) {
  const offset = Math.max(Math.trunc(query.offset) || 0, 0);
  const link = (text, to) => h("a", { href: route(view, { ...query, offset: to }) }, text);
  if (offset >= total && total > 0) {
    const last = link(t("Go to the last page"), Math.floor((total - 1) / size) * size);
    return h("p", { class: "pager" }, aside(t("This page is past the end: there are only {}.", number(total))), last);
  }
  return h(
    "p", { class: "pager" },
    offset > 0 && total > 0 && link(t("Previous"), Math.max(offset - size, 0)),
    total > size && aside(t(hasUncounted ? "{} to {}" : "{} to {} of {}", ...[offset + 1, Math.min(offset + size, total), total].map(number))),
    offset + size < total && link(t("Next"), offset + size),
  );
}

const isSelected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);
const withoutNumbers = (text) => text.replace(/[\d.,]+/g, "");
const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

// Makes the children of `parent` like these. What is there is updated in place, so that focus, a
// click and a selection survive the next poll. An element with `data-key` stays with its key.
export function redraw(parent, children) {
  const wanted = children.filter(Boolean);
  const kinds = new Set(wanted.map(kindOf));
  for (const old of [...parent.childNodes]) if (!kinds.has(kindOf(old))) old.remove();
  wanted.forEach((child, i) => {
    let old = parent.childNodes[i];
    while (old && kindOf(old) !== kindOf(child)) old = old.nextSibling;
    if (!old || old !== parent.childNodes[i]) parent.insertBefore(old ?? child, parent.childNodes[i] ?? null);
    if (old) update(old, child);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    // A count may stand still while it is selected, and a state may not.
    const mayWait = isSelected(old) && withoutNumbers(old.data) === withoutNumbers(fresh.data);
    if (old.data !== fresh.data && !mayWait) old.data = fresh.data;
    return;
  }
  for (const { name } of [...old.attributes]) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.act = fresh.act;
  redraw(old, [...fresh.childNodes]);
}

// A heading that starts with # stands over a column of numbers. `keys` has one for each row.
export function table(headings, rows, keys = []) {
  const align = headings.map((heading) => (heading.startsWith("#") ? { class: "number" } : {}));
  const cell = (value, i) => h("td", align[i], typeof value === "number" ? number(value) : value);
  return h("div", { class: "scrolls" }, h(
    "table", {},
    h("tr", { "data-key": "head" }, headings.map((heading, i) => h("th", align[i], t(heading.replace("#", ""))))),
    rows.map((row, i) => h("tr", { "data-key": keys[i] ?? i }, row.map(cell))),
  ));
}
