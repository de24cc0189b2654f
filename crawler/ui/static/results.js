// The views of what was stored: search, failures, one record, and trees.

import {
  $, api, aside, button, bytes, counted, h, outsideLink, pager, readable, recordLink, redraw, retryButton, route, table, warning,
} from "./dom.js";

export async function showSearch(query) {
  for (const field of $("#query").elements) if (field.name) field.value = query[field.name] ?? "";
  $("#query").q.focus({ preventScroll: true });
  if (query.q) await drawHits(query, location.hash, 0);
}

async function drawHits(query, asked, round) {
  const answer = await api("search", query);
  if (location.hash !== asked) return;
  const found = answer.total ? counted(answer.total, "match", "matches") : "Nothing found";
  $("#found").textContent = answer.indexing ? `${found} so far; new records are being indexed` : found;
  redraw($("#hits"), answer.hits.map(hit));
  redraw($("#pages"), [pager("search", query, answer)]);
  // The index catches up in the background, so the same search may find more in a moment.
  const again = () => drawHits(query, asked, round + 1).catch(() => {});
  if (answer.indexing) setTimeout(again, Math.min(300 * 2 ** round, 5000));
}

function hit({ key, title, readable_url: address, snippet, highlights, size, page }) {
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
    h("a", { href: route("record", { key }) }, title || address),
    aside(`${address} · ${bytes(size)}${page ? ` · page ${page}` : ""}`),
    h("p", {}, parts, piece(position)),
  );
}

export async function showFailures(query) {
  const answer = await api("failures", query);
  const sources = (pages) => {
    const links = pages.map((url) => h("div", {}, recordLink(url)));
    const rest = links.splice(3);
    return [...links, rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), rest)];
  };
  const row = (failure) => [
    [outsideLink(failure.url), aside(failure.error)],
    sources(failure.linked_from),
    retryButton("Retry", { key: failure.key }),
  ];
  $("#failures").replaceChildren(h(
    "div", {},
    h("h2", {}, counted(answer.total, "failure"), query.error && `: ${query.error}`, " ",
      answer.total > 0 && retryButton("Retry all", { error: query.error })),
    answer.total > 0 && table(["URL", "Linked from", ""], answer.failures.map(row)),
    pager("failures", query, answer),
  ));
}

export async function showRecord(query) {
  $("#record").replaceChildren();
  const { content, links, title, name, ticket, cut, ...fields } = await api("record", query);
  const facts = Object.entries(fields).filter(([, value]) => value != null);
  const fact = (key, value) => {
    if (key === "url") return outsideLink(value);
    if (["referrer", "location", "canonical", "duplicate_of"].includes(key)) return recordLink(value);
    return typeof value === "string" ? value : JSON.stringify(value);
  };
  const more = (count, what) =>
    count && h("p", {}, button(`Show ${counted(count, `more ${what}`)}`, () => showWhole(query)));
  const link = ({ url, text }) => [outsideLink(url), text, recordLink(url, "Record")];
  $("#record").replaceChildren(h(
    "article", {},
    h("h2", {}, title || name || readable(fields.url)),
    fields.change === "gone" && warning("Gone from its server. This is what was fetched before."),
    fields.path && h("a", { class: "button", href: `download?${new URLSearchParams({ ...query, ticket })}` },
      `Download ${bytes(fields.size)}`),
    h("dl", {}, facts.flatMap(([key, value]) => [h("dt", {}, key), h("dd", {}, fact(key, value))])),
    content && h("pre", {}, content),
    more(cut.content, "character"),
    links?.length > 0 && table(["Link", "Text", ""], links.map(link)),
    more(cut.links, "link"),
  ));
  $("#record").focus({ preventScroll: true });
}

async function showWhole(query) {
  const place = scrollY;
  history.replaceState(history.state, "", route("record", { ...query, whole: 1 }));
  await showRecord({ ...query, whole: 1 });
  scrollTo(0, place);
}

export async function showTree({ url = "", after = "" }) {
  const { entries, more, crumbs } = await api("tree", { url, after });
  const link = (target, text) => h("a", { href: route("tree", { url: target }) }, text);
  const marked = (entry, name) =>
    entry.change === "gone" ? [h("del", {}, name), h("span", { class: "warn" }, " gone")] : [name];
  const row = (entry) =>
    entry.kind === "directory"
      ? [marked(entry, link(entry.url, url ? `${entry.name}/` : entry.name)), "", ""]
      : [
          [...marked(entry, h("a", { href: route("record", { key: entry.key }) }, entry.name)), warning(entry.error)],
          bytes(entry.size),
          entry.modified?.slice(0, 16).replace("T", " "),
        ];
  $("#tree").replaceChildren(h(
    "div", {},
    h("h2", {}, link("", "Servers"), url && " › ", crumbs.map((crumb) => link(crumb.url, crumb.name))),
    entries.length
      ? table(["Name", "#Size", "#Modified"], entries.map(row))
      : h("p", { class: "quiet" }, "No files have been stored here."),
    more && h("p", {}, h("a", { href: route("tree", { url, after: more }) }, "More")),
  ));
  $("#tree").focus({ preventScroll: true });
}
