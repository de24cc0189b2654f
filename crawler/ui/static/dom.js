// Elements are built from nodes and strings, never from markup, so crawled text stays text.

export const $ = (selector) => document.querySelector(selector);

const SVG_TAGS = new Set(["svg", "line", "text", "polyline", "polygon"]);

export function h(tag, attributes, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });

export function bytes(size) {
  if (size == null) return "";
  const power = Math.min(Math.floor(Math.log10(size || 1) / 3), 4);
  return `${number(size / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

// Escapes that are not UTF-8 stay as they are.
export const readable = (url) =>
  url.replace(/(%[\da-f]{2})+/gi, (escapes) => {
    try {
      return decodeURI(escapes);
    } catch {
      return escapes;
    }
  });

export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

export const route = (view, query) => `#${view}?${new URLSearchParams(query)}`;

export const recordLink = (url, text = readable(url)) => h("a", { href: route("record", { url }) }, text);

// Only such an address can be opened without running anything.
export const outsideLink = (url, text = readable(url)) =>
  /^(https?|ftp):\/\//.test(url) ? h("a", { href: url, rel: "noreferrer", target: "_blank" }, text) : text;

export const aside = (...text) => h("div", { class: "quiet" }, ...text);
export const warning = (text) => text && h("div", { class: "warn" }, text);

// What `act` returns, or why it has failed, is shown in place of the button.
export function button(text, act) {
  const element = h("button", { type: "button", class: "small" }, text);
  element.addEventListener("click", async () => {
    try {
      const said = await act();
      if (typeof said === "string") element.replaceWith(h("span", { class: "quiet", role: "status" }, said));
    } catch (error) {
      element.after(warning(error.message));
    }
  });
  return element;
}

export const retryButton = (text, which) =>
  button(text, async () => {
    const { queued, workers } = await api("retry", {}, which);
    return `Queued ${number(queued)}${workers ? "" : "; no worker is running"}`;
  });

export function pager(view, query, { total, per_page: size }) {
  const offset = Number(query.offset) || 0;
  const link = (text, to) => h("a", { href: route(view, { ...query, offset: to }) }, text);
  return h(
    "p", { class: "pager" },
    offset > 0 && link("Previous", Math.max(offset - size, 0)),
    total > size && aside(`${number(offset + 1)} to ${number(Math.min(offset + size, total))} of ${number(total)}`),
    offset + size < total && link("Next", offset + size),
  );
}

const isSelected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);

// Leaves alone what has not changed, so that focus, a click and a selection survive the next poll.
export function redraw(parent, children) {
  children.forEach((child, i) => {
    const old = parent.children[i];
    child.drawn = child.outerHTML;
    if (!old) parent.append(child);
    else if (old.drawn !== child.drawn && !isSelected(old)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastChild.remove();
}

// A heading that starts with # stands over a column of numbers.
export function table(headings, rows) {
  const align = headings.map((heading) => (heading.startsWith("#") ? { class: "number" } : {}));
  const cell = (value, i) => h("td", align[i], typeof value === "number" ? number(value) : value);
  return h("div", { class: "scrolls" }, h(
    "table", {},
    h("tr", {}, headings.map((heading, i) => h("th", align[i], heading.replace("#", "")))),
    rows.map((row) => h("tr", {}, row.map(cell))),
  ));
}

export async function api(name, query = {}, body = undefined) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${encodeURIComponent(sessionStorage.token)}`;
  const response = await fetch(`api/${name}?${new URLSearchParams(query)}`, {
    headers,
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    signal: name === "status" ? AbortSignal.timeout(60000) : undefined,
  }).catch(() => {
    throw new Error("crawler ui does not answer.");
  });
  $("#token").hidden = response.status !== 401;
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
