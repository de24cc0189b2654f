// The views of what was stored: search, one record, trees and changes.

import {
  $, api, aside, badge, button, bytes, counted, h, marked, number, outsideLink, pager, readable, recordLink, route, table, warning,
} from "./dom.js";

const minute = (time) => time?.slice(0, 16).replace("T", " ");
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
    const found = answer.total ? counted(answer.total, "match", "matches") : "Nothing found";
    isIndexing = answer.indexing;
    return [
      h("p", { id: "found", class: "quiet", role: "status" }, isIndexing ? `${found} so far; new records are being indexed` : found),
      answer.note && h("p", { class: "warn", "data-key": "note" }, answer.note),
      h("ol", { id: "hits" }, answer.hits.map((each) => hit(each, answer.marked))),
      pager("search", query, answer),
    ];
  },
};

function hit(found, words) {
  const address = found.windows_path ?? found.readable_url;
  const facts = [address, found.date, bytes(found.size)];
  const passage = ({ place, headings, place_name: name, snippet, highlights }) => {
    const where = [headings.slice(-2).join(" › "), name].filter(Boolean).join(", ");
    const link = h("a", { href: route("record", { key: found.key, at: place, q: words }) }, where);
    return [where && aside(link), h("p", {}, marked(snippet, highlights))];
  };
  const unnamed = found.copy_count - found.copies.length;
  return h(
    "li", { "data-key": found.key },
    h("a", { href: route("record", { key: found.key, at: found.place, q: words }) },
      found.title ? marked(found.title, found.title_highlights) : address),
    aside(facts.filter(Boolean).join(" · ")),
    found.passages.flatMap(passage),
    found.copy_count > 0 && h(
      "details", {}, h("summary", {}, `The same text is in ${counted(found.copy_count, "other place")}`),
      found.copies.map((url, n) => aside(recordLink(url), found.copy_dates[n] && ` · ${found.copy_dates[n]}`)), unnamed > 0 && aside(`and ${number(unnamed)} more`)),
  );
}

export const record = {
  async load(query) {
    const { content, links, title, name, view, cut, ticket, ...fields } = await api("record-view", query);
    const fact = (key, value) => {
      if (key === "url") return outsideLink(value);
      if (["referrer", "location", "canonical", "duplicate_of"].includes(key)) return recordLink(value);
      return typeof value === "string" ? value : JSON.stringify(value);
    };
    const facts = Object.entries(fields).filter(([, value]) => value != null);
    const showWhole = () => history.replaceState(history.state, "", route("record", { ...query, whole: 1 }));
    const more = (count, what) =>
      count > 0 && h("p", { "data-key": what }, button(`Show ${counted(count, what)}`, showWhole));
    const link = ({ url, text }) => [outsideLink(url), text, recordLink(url, "Record")];
    const about = [fields.modified?.slice(0, 10) ?? fields.published, view.page && `the match is on page ${view.page}`];
    const download = `download?${new URLSearchParams({ ...query, ticket })}`;
    return [h(
      "article", {},
      h("h2", {}, title || name || readable(fields.url)),
      aside(view.address ?? outsideLink(fields.url), about.map((each) => each && ` · ${each}`)),
      fields.change === "gone" && warning("Gone from its server. This is what was fetched before."),
      warning(fields.error),
      fields.change !== "gone" && fields.last_error && warning(`The latest fetch failed: ${fields.last_error}`),
      fields.location && h("p", {}, "It redirects to ", recordLink(fields.location)),
      view.has_bytes && h("p", {}, h("a", { class: "button", href: download }, `Download ${bytes(fields.size)}`)),
      more(cut.before, "earlier character"),
      content && h("pre", { "data-place": view.place }, marked(content, view.highlights)),
      more(cut.content, "more character"),
      h("details", { "data-key": "fields" }, h("summary", {}, "All fields"),
        h("dl", {}, facts.flatMap(([key, value]) => [h("dt", {}, key), h("dd", {}, fact(key, value))]))),
      links.length > 0 && h(
        "details", { "data-key": "links" }, h("summary", {}, counted(links.length + cut.links, "link")),
        table(["Link", "Text", ""], links.map(link)), more(cut.links, "more link")),
    )];
  },
  opened() {
    const place = Number($("#record pre")?.dataset.place);
    const match = [...document.querySelectorAll("#record mark")].find((mark) => mark.dataset.end > place);
    if (match?.getBoundingClientRect().bottom > innerHeight * 0.7) match.scrollIntoView();
  },
};

export const tree = {
  async load(query) {
    const { url = "" } = query;
    const answer = await api("tree", query);
    const link = (target, text) => h("a", { href: route("tree", { url: target }) }, text);
    const row = (entry) => {
      const name = entry.kind === "directory"
        ? link(entry.url, url ? `${entry.name}/` : entry.name)
        : h("a", { href: route("record", { key: entry.key }) }, entry.name);
      const first = [entry.change === "gone" ? h("del", {}, name) : name, badge(entry.change), warning(entry.error)];
      return [first, bytes(entry.size), minute(entry.modified)];
    };
    const counts = `${counted(answer.folders, "folder")}, ${counted(answer.total - answer.folders, "file")}`;
    return [
      h("h2", {}, link("", "Servers"), url && " › ", answer.crumbs.map((crumb) => link(crumb.url, crumb.name)),
        answer.itself.change === "gone" && badge("gone")),
      warning(answer.itself.error),
      url && answer.total > 0 && aside(counts, answer.is_cut && "; there are more, which search finds"),
      answer.entries.length > 0 && table(["Name", "#Size", "#Modified"], answer.entries.map(row)),
      !answer.total && !answer.itself.error && h("p", { class: "quiet" }, "No files have been stored here."),
      pager("tree", query, answer),
    ];
  },
};

export const changes = {
  isLive: (query) => !query.before,
  async load(query) {
    const answer = await api("latest-changes", query);
    return [
      h("h2", {}, "Changes, the newest first"),
      answer.changes.length ? h("ol", {}, answer.changes.map(change)) : aside("None so far."),
      answer.older && h("p", {}, h("a", { href: route("changes", { before: answer.older }) }, "Older")),
    ];
  },
};

function change({ url, kind, change: what, changed_at: time, cursor, title, before, after, fields, more_lines: more, removed_lines: removed }) {
  return h(
    "li", { "data-key": cursor },
    what === "forgotten" ? readable(url) : recordLink(url, title || readable(url)),
    badge(kind === "failure" ? "failed" : what),
    aside(`${readable(url)} · ${minute(time)} UTC`),
    Object.entries(fields).map(([name, field]) => h("div", {}, `${name}: ${[field.before, field.after].filter(Boolean).join(" → ")}`)),
    removed > 0 && aside(`${counted(removed, "line")} taken out`),
    before.map((line) => h("del", {}, line)),
    after.map((line) => h("ins", {}, line)),
    more > 0 && aside(`and ${counted(more, "more line")}`),
  );
}
