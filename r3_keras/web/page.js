// Text from the model is only ever set as textContent, so it is never read as markup.
"use strict";
const byId = (id) => document.getElementById(id);
const visit = { user: null, items: [] };
const latest = {};

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text, ...properties });
}

function row(...children) {
  const item = element("li", "");
  item.append(...children);
  return item;
}

async function get(path, parameters = []) {
  const token = byId("token").value;
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, { headers });
  if (response.status === 401) byId("token").hidden = false;
  const body = await response.json();
  if (!response.ok) throw new Error(body.detail);
  return body;
}

// Fills a list, unless a later call for the same list has overtaken this one.
async function fill(id, makeRows) {
  const mine = (latest[id] = {});
  try {
    const rows = await makeRows();
    if (latest[id] !== mine) return;
    byId(id).replaceChildren(...rows);
    byId("problem").textContent = "";
  } catch (error) {
    byId("problem").textContent = error.message;
  }
}

function button(text, change) {
  return element("button", text, { onclick: () => (change(), show()) });
}

function entry(why) {
  const stars = why.prediction === null ? "" : `★ ${why.prediction.toFixed(1)}`;
  const shared = [...new Set(why.because.flatMap((reason) => reason.shared))].slice(0, 5);
  const words = shared.length ? shared : why.words.slice(0, 5).map(([word]) => word);
  const reason = why.because.length ? why.reason : "";
  return row(
    element("span", stars, { className: "stars" }),
    button(why.title, () => visit.items.push(why)),
    element("small", [reason, words.join(", ")].filter(Boolean).join(" · ")),
  );
}

function show() {
  const { user, items } = visit;
  const who = [...(user === null ? [] : [["user", user]]), ...items.map((i) => ["after", i.item])];
  const chosen = items.map((item, at) => row(button(`✕ ${item.title}`, () => items.splice(at, 1))));
  if (user !== null) chosen.unshift(row(button(`✕ User ${user}`, () => (visit.user = null))));
  byId("visit").replaceChildren(...(who.length ? chosen : [row("Click any item to add it.")]));
  byId("heading").textContent = who.length ? "What comes next" : "Popular now";
  fill("list", async () => {
    const [health, list] = await Promise.all([get("health"), get("recommend", who)]);
    const sizes = ["rows", "users", "items"].map((n) => `${health.data[n].toLocaleString()} ${n}`);
    byId("model").textContent = `Model ${health.model}: ${sizes.join(", ")}`;
    const reasons = list.items.map(({ item }) => get("explain", [["item", item], ...who]));
    return (await Promise.all(reasons)).map(entry);
  });
}

byId("token").onchange = show;
byId("search").oninput = ({ target }) =>
  fill("found", async () => {
    if (!target.value.trim()) return [];
    const { items, users } = await get("search", { q: target.value });
    const rows = [
      ...items.map((item) => row(button(item.title, () => visit.items.push(item)))),
      ...users.map((user) => row(button(`User ${user}`, () => (visit.user = user)))),
    ];
    return rows.length ? rows : [row("Nothing found.")];
  });
show();
