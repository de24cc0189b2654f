// The failures, with the pages that link to each, and what has come of a retry.

import { api } from "./api.js";
import { aside, h, outsideLink, pager, readable, recordLink, retryButton, route, table } from "./dom.js";
import { counted } from "./language.js";

// By key, when each retried one had last been fetched.
const retried = new Map();

export const failures = {
  open: () => retried.clear(),
  isLive: (query) => !query.whole || retried.size > 0,
  async load(query) {
    const answer = await api("failures", { ...query, retried: [...retried.keys()].slice(-100).join(" ") });
    const remember = (...chosen) => () => chosen.forEach((each) => retried.set(each.key, each.fetched_at));
    const row = (failure) => [
      [outsideLink(failure.url), aside(failure.error), retried.has(failure.key) && h("div", { class: "badge" }, stateOf(failure.key, answer.outcomes[failure.key]))],
      sources(failure.linked_from),
      retryButton("Retry", { key: failure.key }, remember(failure)),
    ];
    const everyPage = h("a", { href: route("failures", { ...query, whole: 1 }) }, "Read every page");
    return [
      h("h2", {}, counted(answer.total, "failure"), query.error && `: ${query.error}`, " ",
        answer.total > 0 && !query.match && retryButton("Retry all", { error: query.error }, remember(...answer.failures))),
      answer.failures.length > 0 &&
        table(["URL", "Linked from", ""], answer.failures.map(row), answer.failures.map((each) => each.key)),
      // Below the table, so that no row moves under the pointer.
      retried.size > 0 && h("ul", { class: "quiet" }, Object.entries(answer.outcomes).map(outcome)),
      !answer.has_all_links && h("p", { class: "quiet", "data-key": "more" }, "More pages may link to these. ", everyPage),
      pager("failures", query, answer),
    ];
  },
};

function sources(pages) {
  const links = pages.map((url) => h("div", {}, recordLink(url)));
  const rest = links.splice(3);
  return [...links, rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), rest)];
}

function stateOf(key, now) {
  if (!now || now.fetched_at === retried.get(key)) return "queued";
  return now.error ? `failed again: ${now.error}` : "fetched";
}

const outcome = ([key, now]) => now && h("li", { "data-key": key }, `${readable(now.url)}: ${stateOf(key, now)}`);
