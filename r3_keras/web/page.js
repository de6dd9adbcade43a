// Text from the model is only ever set as text, so it is never read as markup.
"use strict";
const POLL_MILLISECONDS = 1500, TRIES = 5, RESULTS = ["found", "list"];
const byId = (id) => document.getElementById(id);
// The selection is a query for /recommend. It stands after the #, which no server's log sees.
const selection = () => new URLSearchParams(location.hash.slice(1));
const turns = {};
let token = "", model = null;

function element(tag, children, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...[children].flat());
  return made;
}

async function get(path, query = []) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const signal = AbortSignal.timeout(20_000);
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { headers, signal }).catch(() => {
    throw new Error("The service does not answer.");
  });
  if (response.status === 401) byId("unlock").hidden = false;
  if (response.status === 401 && !token) throw new Error("Enter the token.");
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.detail ?? `The service answered with status ${response.status}.`);
  return body;
}

// Empties a list at once. It is then filled from one model's answers, or else its error is shown.
async function fill(id, problem, load, draw) {
  const turn = (turns[id] = {});
  byId(id).replaceChildren();
  byId(problem).textContent = "";
  try {
    for (let tries = 0; tries < TRIES; tries++) {
      const answers = await load();
      if (turns[id] !== turn) return;
      if (answers.every((answer) => answer.model === answers[0].model))
        return byId(id).replaceChildren(...draw(...answers));
    }
    throw new Error("The model is being replaced; try again.");
  } catch (error) {
    if (turns[id] === turn) byId(problem).textContent = error.message;
  }
}

function select(change) {
  const query = selection();
  change(query);
  location.hash = query;
}

function button(text, change, properties = {}) {
  const onclick = ({ detail, target }) => {
    if (detail > 1) return; // The second click of two would land on whatever has moved there.
    if (!byId("found").contains(target)) byId("heading").focus({ preventScroll: true });
    select(change);
  };
  return element("button", text, { onclick, ...properties });
}

function itemRow({ item, title }, ...between) {
  const add = (name) => (query) => (query.delete(name, item), query.append(name, item));
  const cart = button("+ Cart", add("cart"), { className: "cart", ariaLabel: `Put ${title} in the cart` });
  return element("div", [button(title, add("after")), ...between, cart]);
}

function entry(why, scale) {
  const shared = [...new Set(why.because.flatMap((reason) => reason.shared))];
  const words = (shared.length ? shared : why.words.map(([word]) => word)).slice(0, 5).join(", ");
  const reason = why.reason ?? (why.user === null ? "Rated highly by others" : "Likely to be rated highly");
  const stars = why.prediction === null ? "" : `★ ${why.prediction.toFixed(1)} / ${scale[1]}`;
  const row = itemRow(why, element("span", stars, { className: "stars" }));
  return element("li", [row, element("small", words ? `${reason} · ${words}` : reason)]);
}

function drawVisit(query, titles = []) {
  const labels = { user: "User", after: "Seen:", cart: "In the cart:" };
  const rows = [...query].filter(([name]) => Object.hasOwn(labels, name)).map(([name, id]) => {
    const title = name === "user" ? id : (titles.find(({ item }) => item === id)?.title ?? id);
    return element("li", button(`✕ ${labels[name]} ${title}`, (own) => own.delete(name, id)));
  });
  byId("visit").replaceChildren(...(rows.length ? rows : [element("li", "Click any item to add it.")]));
}

function heading(query, health, isKnown) {
  if (!health.has_lists) return isKnown ? "Highest predicted stars" : "Highest rated";
  if (query.get("only") === "again") return "Had before";
  if (query.has("cart")) return "Goes with the cart";
  return isKnown || query.has("after") ? "What comes next" : "Popular now";
}

function drawHealth(health) {
  const sizes = ["rows", "users", "items"].map((name) => `${health.data[name].toLocaleString()} ${name}`);
  byId("model").textContent = `Model ${(model = health.model)}: ${sizes.join(", ")}`;
  byId("stale").textContent = health.error ? `This model is stale. ${health.error}` : "";
  byId("unlock").hidden = true;
}

function show() {
  const query = selection(), items = [...query.getAll("after"), ...query.getAll("cart")];
  drawVisit(query);
  for (const id of ["heading", "note"]) byId(id).textContent = "";
  for (const radio of document.getElementsByName("only")) radio.checked = radio.value === (query.get("only") ?? "");
  const load = async () => {
    const asked = [get("health"), get("titles", items.map((item) => ["item", item])), get("recommend", query)];
    const [health, titles, list] = await Promise.all(asked);
    const names = ["after", "cart", "at", ...(list.known_user ? ["user"] : [])];
    const who = [...query].filter(([name]) => names.includes(name));
    const reasons = list.items.map(({ item }) => get("explain", [["item", item], ...who]));
    return [health, titles, list, ...(await Promise.all(reasons))];
  };
  return fill("list", "problem", load, (health, titles, list, ...reasons) => {
    if (model && model !== health.model) search();
    drawHealth(health);
    drawVisit(query, titles.items);
    byId("heading").textContent = heading(query, health, list.known_user);
    byId("only").hidden = !(query.has("only") || (health.has_lists && list.known_user));
    byId("note").textContent = [
      query.has("user") && !list.known_user && `The model does not know the user ${query.get("user")}, who counts as a new visitor.`,
      list.unknown_items.length && `The model does not know ${list.unknown_items.join(", ")}.`,
      !reasons.length && "There is nothing to list.",
    ].filter(Boolean).join(" ");
    return reasons.map((why) => entry(why, health.data.scale));
  });
}

function search() {
  const q = byId("search").value.trim();
  return fill("found", "search-problem", async () => (q ? [await get("search", { q })] : []), (found) => {
    if (!found) return [];
    const rows = [
      ...found.items.map((item) => itemRow(item)),
      ...(found.more_items ? [element("small", "There are more items; type more of the title.")] : []),
      ...found.users.map((user) => button(`User ${user}`, (query) => query.set("user", user))),
      ...(found.more_users ? [element("small", "There are more users; type more of the ID.")] : []),
    ];
    return (rows.length ? rows : ["Nothing found."]).map((row) => element("li", row));
  });
}

// Notices a new model, a stale one, and a service that has stopped or no longer takes the token.
async function poll() {
  const sent = token;
  try {
    const health = await get("health"), isNew = health.model !== model;
    drawHealth(health);
    if (isNew) await Promise.all([show(), search()]);
  } catch (error) {
    if (sent === token) {
      model = null;
      for (const id of RESULTS) turns[id] = null;
      for (const id of [...RESULTS, "model", "stale", "heading", "note"]) byId(id).replaceChildren();
      byId("problem").textContent = error.message;
    }
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  show();
  search();
};
byId("find").onsubmit = async (event) => {
  event.preventDefault();
  await search();
  byId("found").querySelector("button")?.click();
};
byId("search").oninput = search;
byId("only").onchange = ({ target }) => select((query) => (target.value ? query.set("only", target.value) : query.delete("only")));
byId("reset").onclick = () => {
  location.hash = byId("search").value = "";
  search();
  byId("search").focus();
};
// Nor may that second click take the focus away.
document.onmousedown = ({ detail, target }) => detail < 2 || target.matches("input") || document.activeElement !== byId("heading");
window.onhashchange = show;
show().then(poll);
