// The latest changes, with their edits marked.

import { api, gapsIn } from "./api.js";
import { aside, badge, button, h, marked, moment, readable, recordLink, route, warning } from "./dom.js";
import { READ_ONLY, counted, number, t } from "./language.js";

// By cursor, the changes that have been opened whole.
const opened = new Map();

export const changes = {
  open: () => opened.clear(),
  // For a reader, each look may be questions to a file server.
  isLive: (query) => !query.before && !READ_ONLY,
  async load(query) {
    const { first, last, ...rest } = query;
    const days = { ...(first && { since: midnight(first, 0) }), ...(last && { until: midnight(last, 1) }) };
    const answer = await api("latest-changes", { ...rest, ...days });
    const isFiltered = first || last || query.under;
    return [
      h("h2", {}, t("Changes, the newest first")),
      warning(gapsIn(answer)),
      answer.changes.length
        ? h("ol", {}, answer.changes.map((each) => change(opened.get(each.cursor) ?? each)))
        : !gapsIn(answer) && aside(t(isFiltered ? "Nothing found" : "None so far.")),
      answer.older && h("p", {}, h("a", { href: route("changes", { ...query, before: answer.older }) }, t("Older"))),
    ];
  },
};

// In the browser's own time zone, so many days after that one.
function midnight(text, daysLater) {
  const date = new Date(`${text}T00:00`);
  date.setDate(date.getDate() + daysLater);
  return date.toJSON() ?? text;
}

async function openWhole(cursor) {
  const [whole] = (await api("latest-changes", { whole: cursor })).changes;
  if (whole) opened.set(cursor, whole);
}

function change({ url, address, kind, change: what, changed_at: time, cursor, title, before, after, marks, fields, ...rest }) {
  const more = rest.more_lines ? t("Show {}", counted(rest.more_lines, "more line")) : t("Show all of it");
  return h(
    "li", { "data-key": cursor },
    what === "forgotten" ? readable(address) : recordLink(url, title || readable(address)),
    badge(kind === "failure" ? "failed" : what),
    aside(`${readable(address)} · ${moment(time)}`),
    Object.entries(fields).map(([name, field]) => h("div", {}, `${name === "title" ? t("Title") : name}: ${[field.before, field.after].filter(Boolean).join(" → ")}`)),
    READ_ONLY && after.length > 0 && aside(t("Added:")),
    before.map((line, n) => h("del", {}, marked(line, marks.before[n]))),
    after.map((line, n) => h("ins", {}, marked(line, marks.after[n]))),
    rest.removed_lines > 0 && aside(t("Lines taken out: {}", number(rest.removed_lines))),
    rest.is_cut && !opened.has(cursor) && button(more, () => openWhole(cursor)),
    opened.has(cursor) && rest.more_lines > 0 && aside(t("and {}", counted(rest.more_lines, "more line"))),
  );
}
