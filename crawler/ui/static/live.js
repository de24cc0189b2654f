// The live view: figures, charts and tables, drawn from one status.

import { $, bytes, h, number, readable, table } from "./dom.js";

export function drawStatus(status) {
  const running = status.workers.length && !status.drained;
  const state = status.paused ? "paused" : running ? "running" : status.drained ? "drained" : "no workers";
  if ($("#state").textContent !== state) $("#state").textContent = $("#state").className = state;
  $("#name").textContent = status.name;
  $("#pause").textContent = status.paused ? "Resume" : "Pause";
  document.title = `${number(status.done)} done · ${state} · crawler`;

  const { page = 0, file = 0, failure = 0 } = status.records;
  const figures = {
    Pages: page, Files: file, Failures: failure,
    Queued: status.queued, "In progress": status.leased, "URLs a second": status.rate,
  };
  $("#figures").replaceChildren(
    ...Object.entries(figures).map(([name, value]) =>
      h("div", {}, h("dt", {}, name), h("dd", {}, number(value)))),
  );
  drawChart($("#rate"), status.history.map(([time, rate]) => [time, rate]));
  drawChart($("#queue"), status.history.map(([time, , queued]) => [time, queued]));
  // Redrawing would drop a selection that someone is about to copy.
  if (getSelection().isCollapsed) $("#tables").replaceChildren(...tables(status));
}

function tables(status) {
  const warning = (text) => text && h("div", { class: "warn" }, text);
  const aside = (text) => h("div", { class: "quiet" }, text);
  const card = (title, empty, headings, rows) =>
    h("div", { class: "card" }, h("h2", {}, title), rows.length ? table(headings, rows) : aside(empty));
  const { bloom } = status;
  return [
    card("Workers", "None. Start one with crawler run or scrapy crawl sites.",
      ["Worker", "Machine", "#Active", "#A second"],
      status.workers.map((w) => [[w.name, warning(w.problem)], w.machine, w.active, w.rate])),
    card("Busiest hosts", "Nothing is queued.", ["Host", "#Active", "#Queued"],
      status.hosts.map((host) => [[host.host, warning(host.trouble)], host.active, host.queued])),
    card("Failures", "None.", ["Cause", "#URLs"], [
      ...status.failures.map((f) => [[f.error, aside(`${f.error_code}, ${readable(f.example)}`)], f.urls]),
      ...status.rejected_seeds.slice(0, 5).map((r) => [[`Seed: ${r.error}`, aside(r.seed)], 1]),
    ]),
    card("Parked traps", "None. URL patterns that add nothing would show here.",
      ["Pattern (crawler retry releases it)", "#Links"],
      status.traps.map((trap) => [trap.pattern, trap.links])),
    card("Refused links", "None.", ["Rule", "#Links"], Object.entries(status.refused)),
    card("Bloom filter", "", ["#URLs", "#Size", "#Expected false positives"],
      [[bloom.urls, bytes(bloom.bytes), bloom.error_rate.toExponential(1)]]),
  ];
}

function drawChart(figure, points) {
  const [left, right, top, bottom] = [44, 512, 10, 130];
  const now = points.at(-1)?.[0] ?? 0;
  const minutes = Math.max(Math.ceil((now - (points[0]?.[0] ?? 0)) / 60), 1);
  const highest = Math.max(...points.map(([, value]) => value), 2);
  const step = 10 ** Math.floor(Math.log10(highest));
  const ceiling = Math.ceil(highest / step) * step;
  const x = (time) => right - ((now - time) / (minutes * 60)) * (right - left);
  const y = (value) => bottom - (value / ceiling) * (bottom - top);
  const line = points.map(([time, value]) => `${x(time)},${y(value)}`).join(" ");
  const caption = figure.firstChild;
  const label = `${caption.textContent}: now ${number(points.at(-1)?.[1] ?? 0)}`;
  figure.replaceChildren(caption, h(
    "svg", { viewBox: "0 0 520 150", role: "img", "aria-label": label },
    [0, ceiling / 2, ceiling].flatMap((value) => [
      h("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      h("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" },
        value.toLocaleString("en", { notation: "compact" })),
    ]),
    h("text", { x: left, y: 147 }, `${minutes} min ago`),
    h("text", { x: right, y: 147, "text-anchor": "end" }, "now"),
    points.length > 1 && [
      h("polygon", { points: `${x(points[0][0])},${bottom} ${line} ${right},${bottom}` }),
      h("polyline", { points: line }),
    ],
  ));
}
