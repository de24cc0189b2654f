// The list of seeds, and the form that adds or edits one.

import { api } from "./api.js";
import { $, aside, ask, button, h, hint, moment, pager, readable, table, warning, whyNotNow } from "./dom.js";
import { counted } from "./language.js";

const form = $("#seed");
// The options that the form has shown, so that saving changes only what was edited here.
let shown = {};

export const seeds = {
  isLive: () => true,
  async load(query) {
    const answer = await api("seeds", query);
    const row = (seed) => [
      [readable(seed.url), aside(Object.entries(seed.options).map(([k, v]) => `${k} = ${typeof v === "string" ? `"${v}"` : JSON.stringify(v)}`).join(", "))],
      [seed.state, seed.why && aside(hint(seed.why)), seed.next_pass && seed.state !== "dropped" && aside(`next pass at ${moment(seed.next_pass)}`)],
      Object.values(seed.records).reduce((sum, count) => sum + count, 0),
      seed.queued,
      actions(seed),
    ];
    const keys = answer.seeds.map((seed) => seed.id);
    return [
      h("h2", {}, counted(answer.total, "seed"), answer.is_cut && warning(hint("There are more: `crawler seeds` lists all."))),
      answer.total ? table(["Seed", "State", "#Records", "#Queued", ""], answer.seeds.map(row), keys) : !query.match && aside("Add one above."),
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
  dropping.title = "Dropping sets its queued URLs aside until it is brought back. Its records stay.";
  const deleting = button("Delete", () => forget(id));
  deleting.dataset.key = "delete";
  if (seed.state === "dropped") return [dropping, deleting];
  return [
    button("Edit", () => edit(seed, "depth")),
    button("Schedule", () => edit(seed, "every")),
    button("Crawl again", async () => `A pass of ${readable(seed.url)} is queued${whyNotNow(await api("recrawl", {}, { id }))}`),
    pausedBy.seed ? steer("Resume", "resume", { id }) : steer("Pause", "pause", { id }),
    dropping,
    deleting,
    ...pausedBy.hosts.map((host) => steer(`Resume all of ${host}`, "resume", { host })),
    pausedBy.all && steer("Resume the whole crawl", "resume", {}),
  ];
}

async function forget(id) {
  const { url, records, files } = await api("forget", {}, { id, dry_run: true });
  const what = `${readable(url)}, with ${counted(records, "record")}${files ? ` and the bytes of ${counted(files, "file")}` : ""}`;
  if (!(await ask(`Delete ${what}? This cannot be undone.`, "Delete"))) return "";
  const deleted = await api("forget", {}, { id });
  return `Deleted ${readable(url)} and ${counted(deleted.records, "record")}.`;
}

function edit({ id, url, options }, focused) {
  shown = options;
  for (const field of form.elements) if (field.name) field.value = { edited: id, url, ...options }[field.name] ?? "";
  setEditing(true);
  form.elements[focused].focus();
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
  const opensIt = fields.readers === "all" && !(fields.edited && shown.readers === "all");
  const question = `Show every file of ${readable(fields.url)} to all readers, whatever their own rights?`;
  if (opensIt && !(await ask(question, "Show to all"))) return;
  try {
    const answer = await api("seed-form", {}, { ...fields, was: fields.edited ? shown : {} });
    form.reset();
    [output.className, output.textContent] = ["quiet", whatWasDone(answer)];
  } catch (error) {
    [output.className, output.textContent] = ["warn", error.message];
  }
}

function whatWasDone({ url, changes, outcome, ...state }) {
  if (outcome === "saved" && !changes) return "Nothing has changed.";
  const known = `${readable(url)} is a seed already${changes && ` (${changes})`}.`;
  const done = {
    added: `Added ${readable(url)}`,
    saved: `Changed ${readable(url)}: ${changes}`,
    again: `${known} A pass of it is queued`,
    "under way": `${known} Its pass goes on`,
  };
  return done[outcome] + whyNotNow(state);
}

form.addEventListener("reset", () => setEditing(false));
