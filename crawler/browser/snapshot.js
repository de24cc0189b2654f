// A page as HTML without scripts, with its shadow trees and frames in their places.

const VOID = new Set("area base br col embed hr img input link meta source track wbr".split(" "));
const NEVER_SHOWN = new Set("script noscript template base".split(" "));
const ADDRESSES = { href: true, src: true, poster: true };
const escaped = (text) => text.replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function attributesOf(element) {
  let text = "";
  for (const { name, value } of element.attributes) {
    if (/^on|^srcdoc$|["'<>=\/]/.test(name)) continue;
    const isAddress = ADDRESSES[name] === true && typeof element[name] === "string" && value;
    text += ` ${name}="${escaped(isAddress ? element[name] : value)}"`;
  }
  return text;
}

// As in onclick="location='/levels'". Its label lets the guard against links that act judge it.
const GOES_TO = /(?:\blocation(?:\.href|\.pathname)?\s*=|\b(?:location\.assign|location\.replace|open)\()\s*(["'`])((?:(?!\$\{)[^"'`])+)\1\s*(?![\s+])/g;
function linksInHandler(element) {
  const address = /^\s*javascript:(.*)/is.exec(element.getAttribute("href") ?? "")?.[1] ?? "";
  const handler = `${element.getAttribute("onclick") ?? ""};${address}`;
  if (handler === ";" || /confirm/i.test(handler.replace(GOES_TO, ""))) return "";
  const label = (element.textContent.trim() || element.value || element.title || "").slice(0, 200);
  return [...handler.matchAll(GOES_TO)].map((found) => `<a href="${escaped(found[2])}" aria-label="${escaped(label)}"></a>`).join("");
}

const LABELS = "button, dt, summary, label, h2, h3, h4, h5, h6, [aria-expanded]";
const TAB_LABELS = "[role=tab], [data-toggle=tab], [data-bs-toggle=tab], input[type=radio] ~ label, :scope > label[for]";

// Whether one click shows it: it is an answer under its question, or the panel of a tab.
function isFolded(node) {
  if (node.matches("[role=tabpanel], [hidden=until-found]")) return true;
  if (node.closest("nav, header, footer, dialog, form") || node.querySelector("form")) return false;
  const before = node.previousElementSibling;
  const isAsked = before?.checkVisibility() && (/[?？]\s*$/.test(before.textContent) ||
    before.matches("dt, summary, [aria-expanded]") || before.querySelector("[aria-expanded]") ||
    (before.matches(LABELS) && node.parentElement?.querySelectorAll(`:scope > ${before.localName} + ${node.localName}`).length > 1));
  const strips = [node.parentElement?.firstElementChild, node.parentElement?.previousElementSibling];
  return Boolean(isAsked) || strips.some((strip) => strip && strip !== node && strip.querySelectorAll(TAB_LABELS).length > 1);
}

helpers.snapshot = (most) => {
  let parts = [], size = 0, hasClosedFrames = false;
  const put = (text) => (size += text.length) <= most && parts.push(text);
  const taken = () => parts.splice(0).join("");

  function children(node, isHidden) {
    const slotted = node.assignedNodes?.() ?? [];
    for (const child of slotted.length ? slotted : (node.shadowRoot ?? node).childNodes) {
      if (child.nodeType === Node.TEXT_NODE && !(isHidden && !child.parentElement?.closest("a, title"))) {
        put(escaped(child.data));
      } else if (child.nodeType === Node.ELEMENT_NODE && size <= most) {
        element(child, isHidden);
      }
    }
  }

  // What is hidden, and not just folded, loses its text.
  // It keeps its links, since a closed menu leads to real pages.
  function element(node, isHidden) {
    const tag = node.localName;
    if (tag === "script" && node.type.includes("ld+json")) return put(node.outerHTML);
    if (NEVER_SHOWN.has(tag) || (tag === "meta" && (node.httpEquiv || node.hasAttribute("charset")))) return;
    if (tag === "style") {
      // Libraries add rules that have no text. Those of a shadow tree or a frame would leak out.
      const rules = node.textContent.trim() || [...(node.sheet?.cssRules ?? [])].map((r) => r.cssText).join("\n");
      return node.getRootNode() === document && put(`<style${attributesOf(node)}>${rules.replaceAll("</", "<\\/")}</style>`);
    }
    const hides = !isHidden && !node.checkVisibility() && getComputedStyle(node).display === "none" && !isFolded(node);
    const inner = (tag === "iframe" || tag === "frame") && node.contentDocument?.body;
    hasClosedFrames ||= inner === undefined;
    const name = inner || tag === "frameset" ? "div" : tag === "slot" ? "span" : tag;
    put(linksInHandler(node));
    put(`<${name}${attributesOf(node)}${hides ? " hidden" : ""}>`);
    if (VOID.has(tag)) return;
    children(inner || node, isHidden || hides);
    put(`</${name}>`);
  }

  const { documentElement: html, head, body } = document;
  if (head) children(head, true);
  const start = `<html${html ? attributesOf(html) : ""}><head><meta charset="utf-8">${taken()}</head>`;
  if (body) children(body, false);
  return { start: `${start}<body${body ? attributesOf(body) : ""}>`, body: taken(), hasClosedFrames, isCut: size > most };
};
