// The live view: figures, charts and tables, drawn from one status.

import { $, aside, bytes, h, hint, readable, redraw, retryButton, route, table, warning } from "./dom.js";
import { counted, number } from "./language.js";

export function drawState(state) {
  if ($("#state").textContent !== state) $("#state").textContent = $("#state").className = state;
  document.body.classList.toggle("stale", state === "cut off");
}

export function drawStatus(status) {
  const state = stateOf(status);
  drawState(state);
  $("#name").textContent = status.name;
  $("#pause").textContent = status.paused ? "Resume" : "Pause";
  document.title = `${number(status.done)} done · ${state} · crawler`;

  const { page = 0, file = 0, failure = 0 } = status.records;
  const figures = {
    Pages: page, Files: file, Failures: failure + status.not_refreshed,
    Queued: status.queued, "In progress": status.leased, "URLs a second": status.rate,
  };
  redraw($("#figures"), Object.entries(figures).map(([name, value]) =>
    h("div", {}, h("dt", {}, name), h("dd", {}, number(value)))));
  drawChart($("#rate"), status.history.map(([time, rate]) => [time, rate]));
  drawChart($("#queue"), status.history.map(([time, , queued]) => [time, queued]));
  redraw($("#tables"), tables(status));
  redraw($("#waits"), waits(status).map((text) => h("li", {}, hint(text))));
  $("#waits").hidden = !$("#waits").children.length;
}

function stateOf({ paused, is_all_held: isAllHeld, drained, workers }) {
  if (paused || isAllHeld) return "paused";
  if (drained) return "drained";
  if (!workers.length) return "no workers";
  return workers.every((worker) => worker.problem) ? "waiting" : "running";
}

function waits(status) {
  const left = Object.entries({ seed: status.seeds_waiting, URL: status.queued + status.leased })
    .flatMap(([name, count]) => (count ? [counted(count, name)] : [])).join(" and ");
  return [
    left && !status.workers.length && `No worker is running, with ${left} waiting. Start one: \`crawler run\``,
    left && status.paused && `The crawl is paused, with ${left} waiting. Press Resume.`,
    status.over_budget && `max_pages is reached, with ${counted(status.over_budget, "link")} waiting. Raise it under Seeds.`,
    ...status.holds.filter((hold) => hold.state === "paused").map((hold) => `${hold.name} is paused. Resume it under Seeds.`),
    ...status.waits.slice(0, 5).map((wait) => `Waiting for ${wait.message}.`),
  ].filter(Boolean);
}

function tables(status) {
  const card = (title, empty, headings, rows) => {
    const keys = rows.map(([first]) => [first].flat()[0]).map((first) => first.textContent ?? (first.trim && first));
    return h("div", { class: "card" }, h("h2", {}, title), rows.length ? table(headings, rows, keys) : aside(empty));
  };
  const { bloom } = status;
  return [
    card("Workers", hint("None. Start one: `crawler run`"),
      ["Worker", "Machine", "#Active", "#A second"],
      status.workers.map((w) => [[w.name, warning(w.problem)], w.machine, w.active, w.rate])),
    card("Busiest hosts", "Nothing is queued.", ["Host", "#Active", "#Queued"],
      status.hosts.map((host) => [[host.host, warning(host.trouble)], host.active, host.queued])),
    card("Failures", "None.", ["Cause", "#URLs"], [
      ...status.failures.map((f) => [
        [h("a", { href: route("failures", { error: f.error }) }, f.error), aside(`${f.error_code}, ${readable(f.example)}`)],
        f.urls,
      ]),
      ...status.rejected_seeds.slice(0, 5).map((r) => [[`Seed: ${r.error}`, aside(r.seed)], 1]),
    ]),
    card("Left out", "Nothing.", ["What, and how to get it"], status.left_out.map((line) => [hint(line)])),
    card("Parked traps and views", "None. URL patterns that add nothing would show here.",
      ["Pattern", "#Links", ""],
      [...status.traps, ...status.views].slice(0, 20)
        .map(({ pattern, links }) => [pattern, links, retryButton("Release", { pattern })])),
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
