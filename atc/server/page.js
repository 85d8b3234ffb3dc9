// Every string from a user or the model reaches the page as a text node, never as markup.
const SHOWN_CLASSES = 5;
const FAINT = 0.1;
const TYPED_ROLES = ["text", "pair", "target", "parse", "speaker"];
const byId = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
let model;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (byId("token").value) headers.Authorization = `Bearer ${byId("token").value.trim()}`;
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  if (response.status === 401) {
    byId("unlock").hidden = false;
    throw new Error(headers.Authorization ? "That token is wrong." : "");
  }
  const answer = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

async function attempt(form, action) {
  const button = form.querySelector("button");
  button.disabled = true;
  byId("problem").textContent = "";
  try {
    await action();
  } catch (error) {
    byId("problem").textContent = error.message;
  }
  button.disabled = false;
}

async function start() {
  model = await call("model");
  document.title = byId("name").textContent = model.name;
  const typed = Object.entries(model.inputs).filter(([, role]) => TYPED_ROLES.includes(role));
  const fields = typed.map(([name, role]) => {
    const field = ["text", "pair"].includes(role) ? element("textarea", { rows: 4 }) : element("input");
    return element("label", {}, name, Object.assign(field, { dir: "auto", column: name }));
  });
  byId("fields").replaceChildren(...fields);
  byId("unlock").hidden = true;
  byId("ask").hidden = false;
  fields[0].lastChild.focus();
}

function verdict(column, label, confidence, proba) {
  const likeliest = Object.entries(proba).sort((one, other) => other[1] - one[1]);
  const rows = likeliest.slice(0, SHOWN_CLASSES).map(([name, value]) => {
    const cells = [name, element("progress", { value }), percent(value)];
    return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  });
  const title = `${column}: ${[label].flat().join(", ") || "no label"} (${percent(confidence)})`;
  return [element("h2", {}, title), element("table", {}, ...rows)];
}

function reason({ head, predicted, parts }) {
  const shaded = parts.map(({ text, weight }) => {
    const part = element("span", {}, text);
    const colour = weight > 0 ? "74 152 222" : "240 150 60";
    if (Math.abs(weight) > FAINT) part.style.background = `rgb(${colour} / ${Math.abs(weight)})`;
    return part;
  });
  return element("p", {}, element("small", {}, `${head}: ${predicted || "no"}`), element("div", { dir: "auto" }, ...shaded));
}

async function predict() {
  const fields = [...byId("fields").querySelectorAll("input, textarea")];
  const given = fields.filter(({ column, value }) => value || model.inputs[column] !== "parse");
  const row = Object.fromEntries(given.map(({ column, value }) => [column, value]));
  byId("result").replaceChildren();
  const [{ label, confidence, proba }] = (await call("predict", { rows: [row], proba: true })).predictions;
  for (const column of model.labels) {
    const own = [label, confidence, proba].map((value) => (model.labels.length > 1 ? value[column] : value));
    byId("result").append(...verdict(column, ...own));
  }
  const { explanations } = await call("explain", { row });
  const legend = element("small", {}, "Blue speaks for the prediction, and orange against it.");
  byId("result").append(element("h2", {}, "Why"), ...explanations.map(reason), legend);
}

for (const [form, action] of [[byId("unlock"), start], [byId("ask"), predict]]) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(form, action);
  });
}
attempt(byId("unlock"), start);
