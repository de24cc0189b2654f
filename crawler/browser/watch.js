// Runs before a page's own scripts, and tells whether the page is ready.

// Nobody is there to answer a dialog. WebRTC would send packets past the crawler's fetcher.
Object.assign(window, { alert() {}, confirm: () => false, prompt: () => null, print() {}, open: () => null });
for (const name of ["RTCPeerConnection", "webkitRTCPeerConnection", "WebTransport"]) delete window[name];

const { setTimeout: later, setInterval: every, clearTimeout: cancel } = window;
const pause = (ms) => new Promise((wake) => later.call(window, wake, ms));

// A page may be waiting for a timer. One that is set again and again is a clock, or polls.
const SHORT_MS = 3000, LONG_MS = 10000, MOST_REPEATS = 3;
const timers = new Map();
const repeats = new Map();

function watched(start) {
  return function (callback, delay, ...rest) {
    if (typeof callback !== "function" || delay > LONG_MS) return start.call(window, callback, delay, ...rest);
    const kind = `${delay | 0} ${String(callback).slice(0, 200)}`;
    const id = start.call(window, function (...values) {
      if (timers.delete(id)) repeats.set(kind, (repeats.get(kind) ?? 0) + 1);
      return callback.apply(this, values);
    }, delay, ...rest);
    if (!(repeats.get(kind) >= MOST_REPEATS)) timers.set(id, { delay: delay | 0, isInterval: start === every });
    return id;
  };
}

window.setTimeout = watched(later);
window.setInterval = watched(every);
window.clearTimeout = window.clearInterval = (id) => {
  timers.delete(id);
  cancel.call(window, id);
};

const shadows = new Set();
const attachShadow = Element.prototype.attachShadow;
Element.prototype.attachShadow = function (options) {
  const root = attachShadow.call(this, options);
  if (options.mode === "open") shadows.add(root);
  return root;
};

const frameDocuments = () => [...document.querySelectorAll("iframe, frame")].flatMap((f) => f.contentDocument ?? []);
const roots = () => [document, ...[...shadows].filter((root) => root.isConnected), ...frameDocuments()];
const findAll = (selector) => roots().flatMap((root) => [...root.querySelectorAll(selector)]);

function shownText(root) {
  if (root instanceof ShadowRoot) return [...root.children].map((e) => (e.matches("style") ? "" : e.innerText)).join("");
  return root.body?.innerText ?? "";
}

helpers.state = (selector) => {
  const text = roots().map(shownText).join("").trim();
  const isEmpty = text.length < 20 || (text.length < 300 && /loading|загрузка|加载中|載入中/i.test(text));
  // Without its digits, a clock's text stays the same.
  const words = text.replace(/\d/g, "");
  let hash = 0;
  for (let at = 0; at < words.length; at++) hash = (hash * 31 + words.charCodeAt(at)) | 0;
  const isAwaited = ({ delay, isInterval }) => isEmpty || delay <= (isInterval ? SHORT_MS / 3 : SHORT_MS);
  return {
    text: `${hash} ${words.length} ${document.links.length}`,
    isEmpty,
    isWaiting: document.readyState !== "complete" || [...timers.values()].some(isAwaited),
    hasWanted: !selector || findAll(selector).length > 0,
  };
};
