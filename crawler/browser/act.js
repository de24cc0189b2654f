// What a person would do on a page.

const MOST_STEPS = 500;
const firstHeights = new WeakMap();
const isShown = (element) => element.checkVisibility({ visibilityProperty: true });
const nextFrame = () => Promise.race([new Promise(requestAnimationFrame), new Promise((wake) => setTimeout(wake, 100))]);

// A screen at a time, since parts of a page load only when they come into view.
helpers.scroll = async () => {
  const hasMore = (box) => box.scrollTop + box.clientHeight < box.scrollHeight - 1;
  const scrolls = (box) => box.clientHeight > 100 && hasMore(box) && /auto|scroll/.test(getComputedStyle(box).overflowY);
  const page = document.scrollingElement;
  for (const box of [page, ...findAll("body *").filter(scrolls).slice(0, 5)]) {
    const end = box.scrollHeight;
    if (!firstHeights.has(box)) firstHeights.set(box, end);
    // First back: what waits for a list's end to come into view must see it leave. A footer may
    // follow the list, and is no taller than the page was at first.
    const start = Math.max(Math.min(box.scrollTop, end - firstHeights.get(box)) - box.clientHeight, 0);
    const step = Math.max(box.clientHeight, (end - start) / MOST_STEPS);
    for (let top = start; top < end; top += step) {
      box.scrollTo({ top, behavior: "instant" });
      await nextFrame();
    }
  }
  // A page that fits the screen cannot move, and may still be waiting for this.
  dispatchEvent(new Event("scroll"));
  await nextFrame();
  return true;
};

helpers.click = (selector) => {
  const button = findAll(selector).find((element) => isShown(element) && !element.disabled);
  button?.click();
  return Boolean(button);
};

function fieldsOf(names, form) {
  const inputs = findAll("input, textarea, select").filter((input) => !form || input.closest(form));
  return names.map((name) => inputs.find((input) => input.name === name) ?? inputs.find((input) => input.id === name));
}

helpers.hasFields = (names, form) => {
  const fields = fieldsOf(names, form);
  return fields.every(Boolean) && fields.some(isShown);
};

helpers.fill = (values, form) => {
  fieldsOf(Object.keys(values), form).forEach((field, at) => {
    field.focus();
    if (field.type === "checkbox") field.checked = true;
    else field.value = Object.values(values)[at];
    for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
  });
};

helpers.submit = (names, form) => {
  const field = fieldsOf(names, form).at(-1);
  const says = (button) => /log ?in|sign ?in|войти|вход|登\s?[录錄入]/i.test(button.innerText + button.value);
  let box = field.form ?? field.parentElement, buttons = [];
  for (; box && !buttons.length; box = field.form ? null : box.parentElement) {
    buttons = [...box.querySelectorAll("button, [type=submit], [type=button], [role=button]")].filter(isShown);
  }
  const submits = buttons.filter((button) => button.type === "submit");
  const button = submits.find(says) ?? buttons.find(says) ?? submits[0] ?? buttons.at(-1);
  setTimeout(() => (button ? button.click() : field.form?.requestSubmit()));
};

helpers.address = () => location.href;

// Many applications keep their session here, and not in a cookie.
helpers.storage = () => ({ origin, local: { ...localStorage }, session: { ...sessionStorage } });
