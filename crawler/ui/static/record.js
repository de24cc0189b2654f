// One record, as its document reads: headings, tables, pages, slides and sheets.

import { api } from "./api.js";
import { $, aside, button, bytes, day, h, outsideLink, readable, recordLink, route, table, warning } from "./dom.js";
import { READ_ONLY, counted, t } from "./language.js";

const MORE_CHARACTERS = 100000;
// A match is looked for so far after the place, which is the start of its passage at worst.
const NEAR_CHARACTERS = 3000;
const PLACES = { page: "Page {}", slide: "Slide {}", sheet: "Sheet {}" };
const LOOKS = { struck: "s", bold: "b", code: "code", link: "span" };
const PROBLEMS = {
  encrypted: "It is protected by a password, so its text cannot be shown.",
  needs_ocr: "Its scanned pages have no text to show.",
  not_read: "The text of this kind of file cannot be shown.",
};

export const placeName = (kind, name) => t(PLACES[kind], name);

export function problemOf({ error, error_code: code, is_outdated: isOutdated }) {
  if (isOutdated) return t("It has just been edited. Open it on its server, or come back later.");
  return error && READ_ONLY ? t(PROBLEMS[code] ?? "It could not be read in full.") : error;
}

export const record = {
  async load(query) {
    const { links, title, name, view, ticket, ...fields } = await api("record-view", query);
    const more = (text, key, part) => h("p", { "data-key": key }, button(text, () => showMore({ ...query, start: view.start, end: view.end, ...part })));
    const about = [day(fields.modified ?? fields.published), view.page && t("the match is on page {}", view.page)];
    const download = `download?${new URLSearchParams({ ...nameOf(query), ticket })}`;
    const link = ({ url, text }) => [outsideLink(url), text, !READ_ONLY && recordLink(url, "Record")];
    return [h(
      "article", { "data-key": `${view.start} ${view.end} ${links.length}` },
      h("h2", {}, title || name || readable(view.address)),
      aside(outsideLink(fields.url, readable(view.address)), about.map((each) => each && ` · ${each}`)),
      fields.change === "gone" && warning("Gone from its server. This is what was fetched before."),
      fields.change === "withheld" && warning("Its server now refuses it to the crawl, so no reader sees it."),
      warning(problemOf(fields)),
      fields.change !== "gone" && fields.last_error &&
        warning(READ_ONLY ? t("This text may be out of date.") : `The latest fetch failed: ${fields.last_error}`),
      fields.location && h("p", {}, t("It has moved to"), " ", recordLink(fields.location)),
      view.has_bytes && h("p", {}, h("a", { class: "button", href: download }, t("Download {}", bytes(fields.size)))),
      contents(view.contents, query),
      view.start > 0 && more(t("Show earlier text"), "earlier", { start: Math.max(view.start - MORE_CHARACTERS, 0) }),
      view.blocks.length > 0 && h("div", { id: "document", class: view.is_plain ? "plain" : "" }, blocksOf(view)),
      view.end < view.length && more(t("Show more text"), "later", { end: view.end + MORE_CHARACTERS }),
      READ_ONLY ? fields.fields && facts("Details", fields.fields) : facts("All fields", fields),
      links.length > 0 && h(
        "details", { "data-key": "links", ...(query.all_links && { open: "" }) }, h("summary", {}, counted(links.length + view.more_links, "link")),
        table(["Link", "Text", ""], links.map(link)),
        view.more_links > 0 && more(t("Show all links"), "all", { all_links: 1 })),
    )];
  },
  title: () => $("#record h2")?.textContent,
  opened({ at }) {
    if (!at) return;
    const starts = (selector) => [...document.querySelectorAll(`#document ${selector}[data-start]`)];
    const isNear = ({ dataset }) => +dataset.end > at && dataset.start - at < NEAR_CHARACTERS;
    const all = starts(":not(mark)");
    const block = all.find((each) => each.dataset.start === at) ?? all.findLast((each) => +each.dataset.start <= at);
    const match = starts("mark").find(isNear);
    const target = match ?? block;
    if (!target) return;
    target.tabIndex = -1; // So that Tab goes on from there.
    target.focus({ preventScroll: true });
    target.scrollIntoView({ block: match || block.closest("table") ? "center" : "start", inline: "center" });
  },
};

const nameOf = ({ key, url }) => (url ? { url } : { key });

// What the reader was looking at stays where it is, though text comes in above it.
async function showMore(query) {
  const pieces = () => [...document.querySelectorAll("#document :is(p, h3, h4, h5, h6, td)")];
  const seen = pieces().findLast((each) => each.getBoundingClientRect().top < innerHeight / 2) ?? pieces()[0];
  const top = seen?.getBoundingClientRect().top;
  const nodes = await record.load(query);
  if (!seen?.isConnected && seen) return;
  history.replaceState(history.state, "", route("record", query));
  $("#record").replaceChildren(...nodes);
  const same = pieces().findLast((each) => +each.dataset.start <= seen.dataset.start);
  if (!same || top < 0) return void $("#record").focus({ preventScroll: true });
  same.tabIndex = -1;
  same.focus();
  scrollBy(0, same.getBoundingClientRect().top - top);
}

function contents(entries, query) {
  if (entries.length < 2) return null;
  const top = Math.min(...entries.map((each) => each.level));
  const entry = ({ type, start, text, name, level }) =>
    h("li", level > top ? { class: "lower" } : {}, h("a", { href: route("record", { ...nameOf(query), at: start }) }, type === "slide" ? placeName(type, name) : name ?? text));
  const hasSheets = entries[0].type === "sheet";
  return h(
    "details", { id: "contents", ...(hasSheets && { open: "" }) }, h("summary", {}, t(hasSheets ? "Sheets" : "Contents")),
    h("ol", entries[0].level ? {} : { class: "places" }, entries.map(entry)),
  );
}

// Returns a function that gives the spans over each piece. Pieces must come in the text's order.
function spansOver(spans) {
  let next = 0;
  return (start, end) => {
    while (spans[next]?.[1] <= start) next++;
    let last = next;
    while (spans[last]?.[0] < end) last++;
    return spans.slice(next, last);
  };
}

function blocksOf({ blocks, highlights, styles }) {
  const [marksOver, stylesOver] = [spansOver(highlights), spansOver(styles)];
  function piece(tag, start, text, more = {}) {
    const characters = [...text]; // Offsets count code points, and JavaScript's strings do not.
    const end = start + characters.length;
    const [marks, looks] = [marksOver(start, end), stylesOver(start, end)];
    const edges = [...marks, ...looks].flatMap(([from, to]) => [from, to]).filter((edge) => start < edge && edge < end);
    const cuts = [...new Set([start, ...edges, end])].sort((a, b) => a - b);
    const [markAt, lookAt] = [spansOver(marks), spansOver(looks)];
    const parts = cuts.slice(1).map((to, n) => {
      const from = cuts[n];
      const look = lookAt(from, to)[0]?.[2];
      let part = characters.slice(from - start, to - start).join("");
      if (markAt(from, to).length) part = h("mark", { "data-start": from, "data-end": to }, part);
      return look === "hidden" ? null : look ? h(LOOKS[look], { class: look }, part) : part;
    });
    return h(tag, { "data-start": start, dir: "auto", ...more }, parts);
  }
  function grid({ head, rows }) {
    const width = rows.reduce((most, row) => Math.max(most, row.length), head.length);
    const row = (tag, cells) => h("tr", {}, Array.from({ length: width }, (_, n) => (cells[n] ? piece(tag, ...cells[n]) : h(tag))));
    return h("div", { class: "scrolls", tabindex: 0 }, h("table", {}, h("thead", {}, row("th", head)), h("tbody", {}, rows.map((cells) => row("td", cells)))));
  }
  return blocks.map((block) => {
    const { type, start, text, level, name } = block;
    if (type === "table") return grid(block);
    if (type === "h") return piece(`h${Math.min(level + 2, 6)}`, start, text);
    if (type === "li") return piece("p", start, text, { class: `item depth-${Math.min(level, 3)}` });
    if (type === "note") return piece("p", start, text, { class: type, "data-label": t("Speaker's note") });
    if (name === undefined) return piece("p", start, text, { class: type });
    // A sheet's name follows as its heading.
    return h("div", { class: "place quiet", "data-start": start }, type === "sheet" ? t("Sheet") : placeName(type, name));
  });
}

function facts(title, fields) {
  const fact = (key, value) => {
    if (READ_ONLY || typeof value !== "string") return typeof value === "string" ? value : JSON.stringify(value);
    if (key === "url") return outsideLink(value);
    return ["referrer", "location", "canonical", "duplicate_of"].includes(key) ? recordLink(value) : value;
  };
  const known = Object.entries(fields).filter(([, value]) => value != null);
  return h("details", { "data-key": "fields" }, h("summary", {}, t(title)),
    h("dl", {}, known.flatMap(([key, value]) => [h("dt", {}, key), h("dd", {}, fact(key, value))])));
}
