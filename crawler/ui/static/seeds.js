// The list of seeds, and the form that adds or edits one.

import { $, api, aside, button, counted, h, pager, readable, redraw, table, warning } from "./dom.js";

const form = $("#seed");

export async function showSeeds(query) {
  const answer = await api("seeds", query);
  const steer = (text, action, { id }) => button(text, () => api(action, {}, { id }).then(() => showSeeds(query)));
  const actions = (seed) =>
    seed.state === "dropped"
      ? [steer("Bring back", "resume", seed)]
      : [
          button("Edit", () => edit(seed)),
          seed.state === "paused" ? steer("Resume", "resume", seed) : steer("Pause", "pause", seed),
          steer("Drop", "drop", seed),
        ];
  const row = (seed) => [
    [readable(seed.url), aside(Object.entries(seed.options).map(([k, v]) => `${k} = ${JSON.stringify(v)}`).join(", "))],
    [seed.state, seed.why && aside(seed.why.replaceAll("`", ""))],
    Object.values(seed.records).reduce((sum, count) => sum + count, 0),
    seed.queued,
    actions(seed),
  ];
  redraw($("#seeds"), [
    h("h2", {}, counted(answer.total, "seed"), answer.is_cut && warning("There are more: crawler seeds lists all.")),
    answer.total ? table(["Seed", "State", "#Records", "#Queued", ""], answer.seeds.map(row)) : aside("Add one above."),
    pager("seeds", query, answer),
  ]);
}

function edit({ id, url, options }) {
  for (const field of form.elements) if (field.name) field.value = { edited: id, url, ...options }[field.name] ?? "";
  setEditing(true);
  form.elements.depth.focus();
}

function setEditing(isEditing) {
  if (!isEditing) form.elements.edited.value = "";
  form.elements.url.readOnly = isEditing;
  form.querySelector("span").textContent = isEditing ? "Edit the seed" : "Add a seed";
  form.querySelector("button").textContent = isEditing ? "Save" : "Add";
  form.querySelector("[type=reset]").hidden = !isEditing;
}

export async function submitSeed(fields) {
  const output = form.querySelector("output");
  try {
    const { url, changes, workers } = await api("seed", {}, fields);
    form.reset();
    const done = changes ? `Changed ${url}: ${changes}` : `Added ${url}`;
    [output.className, output.textContent] = ["quiet", workers ? done : `${done}. It waits for a worker: crawler run.`];
  } catch (error) {
    [output.className, output.textContent] = ["warn", error.message];
  }
}

form.addEventListener("reset", () => setEditing(false));
