// The list of seeds, and the form that adds or edits one.

import { $, api, aside, button, counted, h, hint, pager, readable, table, warning, whyNotNow } from "./dom.js";

const form = $("#seed");

export const seeds = {
  isLive: () => true,
  async load(query) {
    const answer = await api("seeds", query);
    const row = (seed) => [
      [readable(seed.url), aside(Object.entries(seed.options).map(([k, v]) => `${k} = ${JSON.stringify(v)}`).join(", "))],
      [seed.state, seed.why && aside(hint(seed.why)), seed.next_pass && aside(`next pass at ${seed.next_pass}`)],
      Object.values(seed.records).reduce((sum, count) => sum + count, 0),
      seed.queued,
      actions(seed),
    ];
    const keys = answer.seeds.map((seed) => seed.id);
    return [
      h("h2", {}, counted(answer.total, "seed"), answer.is_cut && warning(hint("There are more: `crawler seeds` lists all."))),
      answer.total ? table(["Seed", "State", "#Records", "#Queued", ""], answer.seeds.map(row), keys) : aside("Add one above."),
      pager("seeds", query, answer),
    ];
  },
};

// Each button says what it acts on, and all that holds the seed has one.
function actions(seed) {
  const { id, paused_by: pausedBy } = seed;
  const steer = (text, action, what) => button(text, () => api(action, {}, what));
  // Both are one button, which so keeps the focus.
  const dropping = seed.state === "dropped" ? steer("Bring back", "resume", { id }) : steer("Drop", "drop", { id });
  dropping.dataset.key = "drop";
  if (seed.state === "dropped") return [dropping];
  return [
    button("Edit", () => edit(seed)),
    pausedBy.seed ? steer("Resume", "resume", { id }) : steer("Pause", "pause", { id }),
    dropping,
    ...pausedBy.hosts.map((host) => steer(`Resume all of ${host}`, "resume", { host })),
    pausedBy.all && steer("Resume the whole crawl", "resume", {}),
  ];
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
    const { url, changes, ...state } = await api("seed-form", {}, fields);
    form.reset();
    const done = changes ? `Changed ${url}: ${changes}` : `Added ${url}`;
    [output.className, output.textContent] = ["quiet", done + whyNotNow(state)];
  } catch (error) {
    [output.className, output.textContent] = ["warn", error.message];
  }
}

form.addEventListener("reset", () => setEditing(false));
