// Runs before a page's own scripts, among them, and tells whether it waits for a timer.

// Nobody is there to answer a dialog. WebRTC would send packets past the crawler's fetcher.
Object.assign(window, { alert() {}, confirm: () => false, prompt: () => null, print() {}, open: () => null });
for (const name of ["RTCPeerConnection", "webkitRTCPeerConnection", "WebTransport"]) delete window[name];

const { setTimeout: later, setInterval: every, clearTimeout: cancel } = window;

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

// An empty page may be waiting for a worker's first answer, as for a long timer.
window.Worker = new Proxy(Worker, {
  construct(made, values, wanted) {
    const worker = Reflect.construct(made, values, wanted), stopWaiting = () => timers.delete(worker);
    timers.set(worker, { delay: LONG_MS });
    for (const event of ["message", "error"]) worker.addEventListener(event, stopWaiting);
    later.call(window, stopWaiting, LONG_MS);
    return worker;
  },
});

window[Symbol.for("crawler")] = (isEmpty) => {
  let isWaiting = false;
  timers.forEach(({ delay, isInterval }) => {
    isWaiting ||= isEmpty || delay <= (isInterval ? SHORT_MS / 3 : SHORT_MS);
  });
  return isWaiting;
};

// Such workers outlive a page, so their requests are no page's, and never reach the network.
const WORKER = Symbol.for("crawler worker"), NEXT_TO_NOTHING = 50;
let hasRegistered = false;
function noteWorker(kind) {
  try {
    top[WORKER].kind = kind;
  } catch {} // The top page is of another origin, and this frame is not read.
  return true;
}
// Many pages register a service worker only to work offline, and are whole without it.
window[WORKER] = function needed() {
  return needed.kind ?? (hasRegistered && document.body?.innerText.trim().length < NEXT_TO_NOTHING ? "service" : null);
};
if (window.SharedWorker) {
  window.SharedWorker = new Proxy(SharedWorker, { construct: (made, values) => noteWorker("shared") && new made(...values) });
}
if (window.ServiceWorkerContainer) {
  const { get } = Object.getOwnPropertyDescriptor(ServiceWorkerContainer.prototype, "ready");
  Object.defineProperty(ServiceWorkerContainer.prototype, "ready", { get() { return noteWorker("service") && get.call(this); } });
  const { register } = ServiceWorkerContainer.prototype;
  ServiceWorkerContainer.prototype.register = function (...values) {
    hasRegistered = true;
    return register.apply(this, values);
  };
}
