// The readers' page speaks the browser's language, if it can. The operator's speaks English.

import { RUSSIAN } from "./ru.js";
import { CHINESE } from "./zh.js";

export const READ_ONLY = document.body.classList.contains("read-only");
const LANGUAGES = READ_ONLY ? { en: {}, ru: RUSSIAN, zh: CHINESE } : { en: {} };
const languageOf = (locale) => locale.split("-")[0].toLowerCase();
// A browser may report a locale that it cannot format by, such as en-US@posix.
const asked = navigator.languages.map((each) => each.split("@")[0]);
export const LOCALE = asked.find((each) => Object.hasOwn(LANGUAGES, languageOf(each))) ?? "en";
const WORDS = LANGUAGES[languageOf(LOCALE)];

// Translates a text, and puts a value in place of each {}.
export const t = (text, ...values) => (Object.hasOwn(WORDS, text) ? WORDS[text] : text).replaceAll("{}", () => values.shift());

export const number = (value) => value.toLocaleString(LOCALE, { maximumFractionDigits: 1 });

// People know a share as \\nas\public.
export const serverName = (url) => (READ_ONLY ? url.replace(/^smb:.*/, (all) => all.slice(4).replaceAll("/", "\\")) : url);

// A translation has a form for each of its language's plural categories.
export function counted(count, one, many = `${one}s`) {
  const forms = WORDS[`{} ${one}`] ?? { one: `{} ${one}`, other: `{} ${many}` };
  return (forms[new Intl.PluralRules(LOCALE).select(count)] ?? forms.other).replace("{}", number(count));
}

// `data-words` marks a text of index.html. If it has a value, readers see that instead.
document.documentElement.lang = languageOf(LOCALE) === "zh" ? "zh-Hans" : languageOf(LOCALE);
document.querySelector("nav").ariaLabel = t("Views");
for (const element of READ_ONLY ? document.querySelectorAll("[data-words]") : []) {
  element.textContent = t(element.dataset.words || element.textContent);
}
