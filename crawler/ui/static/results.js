// The views that list what was stored: the hits of a search, and a folder.

import { api, gapsIn } from "./api.js";
import { $, aside, badge, bytes, day, h, marked, moment, pager, readable, recordLink, route, table, warning } from "./dom.js";
import { READ_ONLY, counted, number, serverName, t } from "./language.js";
import { placeName, problemOf } from "./record.js";

let isIndexing = false;

export const search = {
  into: "#results",
  open(query) {
    for (const field of $("#query").elements) if (field.name) field.value = query[field.name] ?? "";
    $("#query").q.focus({ preventScroll: true });
    isIndexing = false;
  },
  // The index catches up in the background, so the same search may find more in a moment.
  isLive: () => isIndexing,
  async load(query) {
    if (!query.q) return [];
    const answer = await api("search", query);
    const notes = notesOn(answer);
    isIndexing = answer.indexing;
    return [
      h("p", { id: "found", class: "quiet", role: "status" }, isIndexing ? t("{} so far. New documents are being added.", found(answer)) : found(answer)),
      notes && h("p", { class: "warn", "data-key": "note" }, notes),
      h("ol", { id: "hits" }, answer.hits.map((each) => hit(each, answer.marked))),
      pager("search", query, answer),
    ];
  },
};

function found({ total, has_uncounted: hasUncounted, ...gaps }) {
  if (!total && gaps.needs_sign_in) return t("Nothing found without a sign-in.");
  if (!total && gapsIn(gaps)) return "";
  if (hasUncounted) return t("Matches: more than {}", number(total - 1));
  return total ? counted(total, "match", "matches") : t("Nothing found");
}

function notesOn(answer) {
  const { total, complete, read_as: readAs, empty_folder: emptyFolder } = answer;
  return [
    emptyFolder && t("There is nothing in {}.", readable(emptyFolder)),
    ...Object.entries(readAs).map(([typed, meant]) => t("“{}” was not found, so it was read as {}.", typed, meant.replaceAll(" or ", " / "))),
    total > complete && (complete ? t("Partial matches count too.") : t("No passage has every word. These are the best partial matches.")),
    gapsIn(answer),
  ].filter(Boolean).join(" ");
}

function hit(found, words) {
  const address = found.windows_path ?? readable(found.readable_url);
  const facts = [address, day(found.date), bytes(found.size)];
  // One that matches only by its name has no place.
  const at = ({ place, highlights }) => route("record", { key: found.key, ...(highlights.length && { at: place }), q: words });
  const passage = (each) => {
    const headings = each.headings.filter((heading) => each.place_name !== `sheet ${heading}`);
    const where = [headings.slice(-2).join(" › "), each.place_name && placeName(...each.place_name.split(/ (.*)/s))];
    return [where.some(Boolean) && aside(h("a", { href: at(each) }, where.filter(Boolean).join(t(", ")))), h("p", {}, marked(each.snippet, each.highlights))];
  };
  const unnamed = found.copy_count - found.copies.length;
  return h(
    "li", { "data-key": found.key },
    h("a", { href: at(found) }, found.title ? marked(found.title, found.title_highlights) : address),
    aside(facts.filter(Boolean).join(" · ")),
    found.is_outdated ? aside(problemOf(found)) : found.passages.flatMap(passage),
    found.copy_count > 0 && h(
      "details", {}, h("summary", {}, t("The same text is in {}", counted(found.copy_count, "other place"))),
      found.copies.map((url, n) => aside(recordLink(url), found.copy_dates[n] && ` · ${day(found.copy_dates[n])}`)),
      unnamed > 0 && aside(t("and {} more", number(unnamed)))),
  );
}

export const tree = {
  async load(query) {
    let { url = "" } = query;
    let answer = await api("tree", query);
    // A reader is spared the steps that have no choice, down to the first that has one.
    while (READ_ONLY && !query.url && answer.total === 1 && answer.folders === 1 && !query.match) {
      url = answer.entries[0].url;
      answer = await api("tree", { url });
    }
    if (url && !query.url) history.replaceState(history.state, "", route("tree", (query = { url })));
    const link = (target, text) => h("a", { href: route("tree", { url: target }) }, text);
    const row = (entry) => {
      const name = entry.kind === "directory"
        ? link(entry.url, url ? `${entry.name}/` : serverName(entry.name))
        : h("a", { href: route("record", { key: entry.key }) }, entry.name);
      const first = [entry.change === "gone" ? h("del", {}, name) : name, badge(entry.change), entry.error && warning(problemOf(entry))];
      return [first, bytes(entry.size), moment(entry.modified)];
    };
    const counts = `${counted(answer.folders, "folder")}${t(", ")}${counted(answer.total - answer.folders, "file")}`;
    return [
      h("h2", {}, link("", t("Servers")), url && " › ", answer.crumbs.map((crumb) => link(crumb.url, crumbName(crumb))),
        answer.itself.change === "gone" && badge("gone")),
      answer.itself.error && warning(problemOf(answer.itself)),
      warning(gapsIn(answer)),
      url && answer.total > 0 && !answer.has_uncounted && aside(counts, answer.is_cut && t("; there are more, which search finds")),
      answer.entries.length > 0 && table(["Name", "#Size", "#Modified"], answer.entries.map(row), answer.entries.map((each) => each.url)),
      !answer.total && !answer.itself.error && !gapsIn(answer) && h("p", { class: "quiet" }, t(query.match ? "Nothing found" : "There are no files here.")),
      pager("tree", query, answer),
    ];
  },
};

// A share's path is written with backslashes throughout.
const crumbName = ({ url, name }) => (serverName(url) === url || name === url ? serverName(name) : name.replace(/\/$/, "\\"));
