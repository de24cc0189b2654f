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

export function readable(url) {
  try {
    return decodeURI(url);
  } catch {
    return url;
  }
}

export const route = (view, query) => `#${view}?${new URLSearchParams(query)}`;

// A heading that starts with # stands over a column of numbers.
export function table(headings, rows) {
  const align = headings.map((heading) => (heading.startsWith("#") ? { class: "number" } : {}));
  const cell = (value, i) => h("td", align[i], typeof value === "number" ? number(value) : value);
  return h(
    "table", {},
    h("tr", {}, headings.map((heading, i) => h("th", align[i], heading.replace("#", "")))),
    rows.map((row) => h("tr", {}, row.map(cell))),
  );
}

export async function api(name, query = {}, body = undefined) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const response = await fetch(`api/${name}?${new URLSearchParams(query)}`, {
    headers,
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
  });
  $("#token").hidden = response.status !== 401;
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
