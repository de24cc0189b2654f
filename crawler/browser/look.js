// This, act.js and snapshot.js run in a world of their own, which a page's scripts cannot change.

function rootsIn(root) {
  const inner = [];
  for (const element of root.querySelectorAll("*")) {
    const own = element.shadowRoot ?? element.contentDocument;
    if (own) inner.push(...rootsIn(own));
  }
  return [root, ...inner];
}

const findAll = (selector) => rootsIn(document).flatMap((root) => [...root.querySelectorAll(selector)]);

function shownText(root) {
  if (!root.host) return root.body?.innerText ?? "";
  return [...root.childNodes].map((node) => (node.localName === "style" ? "" : (node.innerText ?? node.data))).join("");
}

helpers.state = (selector) => {
  const text = rootsIn(document).map(shownText).join("").trim();
  // Without its digits, a clock's text stays the same.
  const words = text.replace(/\d+/g, "0");
  let hash = 0;
  for (let at = 0; at < words.length; at++) hash = (hash * 31 + words.charCodeAt(at)) | 0;
  return {
    text: `${hash} ${words.length} ${document.links.length}`,
    isEmpty: text.length < 20 || (text.length < 300 && /loading|загрузка|加载中|載入中/i.test(text)),
    isLoading: document.readyState !== "complete",
    hasWanted: !selector || findAll(selector).length > 0,
  };
};
