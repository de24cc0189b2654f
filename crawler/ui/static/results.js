// The views of what was stored: search, one record, and FTP trees.

import { $, api, bytes, h, readable, route, table } from "./dom.js";

export async function showSearch(query) {
  for (const field of $("#query").elements) if (field.name) field.value = query[field.name] ?? "";
  $("#query").q.focus();
  const asked = location.hash;
  let shown;
  // The index catches up in the background, so the same search may find more in a moment.
  for (let round = 0; query.q; round++) {
    const { hits, total, indexing } = await api("search", query);
    if (location.hash !== asked) return;
    const all = `${total.toLocaleString("en")} ${total === 1 ? "match" : "matches"}`;
    const found = !total ? "Nothing found" : total > hits.length ? `The best ${hits.length} of ${all}` : all;
    $("#found").textContent = indexing ? `${found} so far; new records are being indexed` : found;
    const isReading = $("#hits").contains(document.activeElement);
    if (shown !== JSON.stringify(hits) && !(isReading && shown)) {
      $("#hits").replaceChildren(...hits.map(hit));
      shown = JSON.stringify(hits);
    }
    if (!indexing) return;
    await new Promise((wake) => setTimeout(wake, Math.min(300 * 2 ** round, 5000)));
  }
}

function hit({ id, title, url, snippet, highlights, size, page }) {
  // Offsets count code points, and JavaScript's strings do not.
  const characters = [...snippet];
  const piece = (start, end) => characters.slice(start, end).join("");
  let position = 0;
  const parts = highlights.flatMap(([start, end]) => {
    const before = piece(position, start);
    position = end;
    return [before, h("mark", {}, piece(start, end))];
  });
  return h(
    "li", {},
    h("a", { href: route("record", { id }) }, title || readable(url)),
    h("div", { class: "quiet" }, `${readable(url)} · ${bytes(size)}${page ? ` · page ${page}` : ""}`),
    h("p", {}, parts, piece(position)),
  );
}

export async function showRecord({ id }) {
  const { content, links, title, name, ticket, ...fields } = await api("record", { id });
  const facts = Object.entries(fields).filter(([, value]) => value != null);
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const download = `download?${new URLSearchParams({ id, ticket })}`;
  $("#record").replaceChildren(h(
    "article", {},
    h("h2", {}, title || name || readable(fields.url)),
    fields.path && h("a", { class: "button", href: download }, `Download ${bytes(fields.size)}`),
    h("dl", {}, facts.flatMap(([key, value]) => [h("dt", {}, key), h("dd", {}, text(value))])),
    content && h("pre", {}, content),
    links?.length > 0 && table(["Link", "Text"], links.map((link) => [readable(link.url), link.text])),
  ));
  $("#record").focus();
}

export async function showTree({ url = "", after = "" }) {
  const { entries, more } = await api("tree", { url, after });
  const link = (target, text) => h("a", { href: route("tree", { url: target }) }, text);
  const steps = url.match(/^\w+:\/\/[^/]+\/|[^/]+\//g) ?? [];
  const crumbs = steps.map((step, i) => link(steps.slice(0, i + 1).join(""), readable(step)));
  const row = (entry) =>
    entry.kind === "directory"
      ? [link(entry.url, url ? `${entry.name}/` : entry.name), "", ""]
      : [
          [h("a", { href: route("record", { id: entry.id }) }, entry.name),
            entry.error && h("div", { class: "warn" }, entry.error)],
          bytes(entry.size),
          entry.modified?.slice(0, 16).replace("T", " "),
        ];
  $("#tree").replaceChildren(h(
    "div", {},
    h("h2", {}, link("", "Servers"), url && " › ", crumbs),
    entries.length
      ? table(["Name", "#Size", "#Modified"], entries.map(row))
      : h("p", { class: "quiet" }, "No FTP files have been stored here."),
    more && h("p", {}, h("a", { href: route("tree", { url, after: more }) }, "More")),
  ));
  $("#tree").focus();
}
