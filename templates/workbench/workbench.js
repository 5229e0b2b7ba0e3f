// The address is the only state. Each edit changes it and posts it, and the server's messages fill the page.
const $ = selector => document.querySelector(selector);
const all = selector => [...document.querySelectorAll(selector)];
const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};
const box = $("#text"), result = $("#result"), flags = document.body.classList;
const PAUSE = 10, NEW_ENTRY_AFTER = 2000; // milliseconds
let state, request, waiting, lastTyped = -Infinity, scrolled = 0, losses = [];

function fillControls() {
  for (const control of all("form [name]")) {
    const values = state.has(control.name) ? state.getAll(control.name) : [""];
    if (["checkbox", "radio"].includes(control.type)) control.checked = values.includes(control.value);
    else if (control.value !== values[0]) control.value = values[0];
  }
  $("#table").hidden = !state.has("table");
  $("#table span").textContent = state.get("table")?.split("/")[1];
}

// A copy of the text lies under the box, and carries the underlines and the verdicts.
function drawMarks(notes = []) {
  const lines = box.value.split("\n").map(line => element("div", {}, line));
  for (const { mark, line, verdict } of notes) {
    if (verdict && lines[line - 1]) lines[line - 1].dataset.verdict = verdict;
    if (!mark) continue;
    const letters = [...lines[mark.line - 1].textContent], part = (...ends) => letters.slice(...ends).join("");
    const marked = element("mark", {}, part(mark.start, mark.end) || " ");
    lines[mark.line - 1].replaceChildren(part(0, mark.start), marked, part(mark.end));
  }
  $("#marks").replaceChildren(...lines);
}

function showOffers(offers) {
  const button = ({ label, fields }) =>
    element("button", { type: "button", onclick: () => (change(fields), box.focus()) }, label);
  if (offers.length) $("#refusal").append(element("p", { className: "offers" }, ...offers.map(button)));
}

function clearRefusal() {
  $("#refusal").replaceChildren();
  for (const control of all("[aria-invalid]")) control.ariaInvalid = null;
}

const show = {
  job({ name, default: label }) {
    $("#default-job").textContent = label;
    document.body.dataset.job = name;
    for (const part of all("[data-jobs]")) part.hidden = !part.dataset.jobs.split(" ").includes(name);
    if (all("#more label:not([hidden]) [name]").some(control => state.has(control.name))) $("#more").open = true;
  },
  reading(html) {
    $("#reading").innerHTML = html;
    $("#reading").classList.remove("stale");
    request.isRead = true;
  },
  names(html) {
    const fresh = element("div", { id: "names", innerHTML: html }), old = $("#names");
    const inputs = part => [...part.querySelectorAll("input")];
    const outline = part => part.textContent + inputs(part).map(input => input.ariaLabel);
    // The same controls stay in place, since one of them may be being typed in.
    if (outline(fresh) !== outline(old)) old.replaceWith(fresh);
    else inputs(fresh).forEach((input, k) => (inputs(old)[k].placeholder = input.placeholder));
    fillControls();
  },
  verdicts(verdicts) {
    drawMarks(verdicts);
    request.unread = verdicts.find(({ offers }) => offers.length);
  },
  progress({ done, total, loss }) {
    losses.push([done, loss]);
    const isPositive = losses.every(([, y]) => y > 0), heights = losses.map(([, y]) => (isPositive ? Math.log(y) : y));
    const high = Math.max(...heights), range = high - Math.min(...heights) || 1;
    const points = losses.map(([x], k) => [(100 * x) / (done || 1), (100 * (high - heights[k])) / range]);
    const count = `${total ? "Epoch" : "Iteration"} ${Math.floor(done).toLocaleString("en")}`;
    $("#training polyline").setAttribute("points", points.join(" "));
    $("#training output").value = `${count}${total ? ` of ${total.toLocaleString("en")}` : ""}: loss ${loss.toPrecision(5)}`;
    $("#training").hidden = false;
    clearRefusal();
  },
  document(html) {
    clearRefusal();
    if (request.unread) {
      $("#refusal").append(element("p", {}, `Line ${request.unread.line} could be written:`));
      showOffers(request.unread.offers);
    }
    // The new frame loads behind the old one, so that the page does not blink.
    const frame = element("iframe", { title: "The document", className: "loading", name: scrolled });
    Object.assign(frame, { sandbox: "allow-scripts allow-popups allow-popups-to-escape-sandbox", allow: "clipboard-write *" });
    frame.srcdoc = html + $("#in-frame").innerHTML;
    frame.onload = () => {
      for (const other of all("iframe")) if (other !== frame) other.remove();
      frame.className = "";
      flags.add("answered");
      flags.toggle("refused", Boolean($("#refusal strong")));
    };
    $("iframe.loading")?.remove();
    result.append(frame);
    $("#status").textContent = "The result is ready.";
  },
  refusal({ cause, remedy = "", mark, field, elsewhere, offers = [] }) {
    clearRefusal();
    const where = mark && box.value.trim().includes("\n") ? `Line ${mark.line}: ` : "";
    $("#refusal").append(element("p", {}, where, element("strong", {}, cause), " ", remedy));
    if (elsewhere) $("#refusal").append(element("pre", {}, elsewhere));
    showOffers(offers);
    if (request?.isDownload) return;
    drawMarks([{ mark }]);
    const control = mark ? box : all("form [name]").find(({ name }) => name === field);
    if (control) control.ariaInvalid = true;
    $("#reading").classList.toggle("stale", !request?.isRead);
    flags.add("refused");
  },
  file({ name, content }) {
    clearRefusal();
    const href = URL.createObjectURL(new Blob([Uint8Array.from(atob(content), letter => letter.charCodeAt())]));
    element("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  },
  table(key) {
    change({ table: [key], ...(document.body.dataset.job === "explain" && { job: ["train"] }) });
  },
};

// Hanging up is what cancels the work on the server.
function hangUp() {
  clearTimeout(waiting);
  request?.abort();
  $("#training").hidden = true;
  $("#status").textContent = "";
  result.ariaBusy = false;
}

async function post(path, body, isDownload = false) {
  hangUp();
  const own = (request = Object.assign(new AbortController(), { id: Math.random(), isDownload }));
  losses = [];
  result.ariaBusy = true;
  try {
    const response = await fetch(`${path}${path.includes("?") ? "&" : "?"}id=${own.id}`, { method: "POST", body, signal: own.signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop();
      for (const line of lines)
        for (const [kind, content] of Object.entries(JSON.parse(line))) if (!own.signal.aborted) show[kind](content);
    }
  } catch (error) {
    if (own.signal.aborted) return;
    if (!(error instanceof TypeError)) throw error;
    show.refusal({ cause: "The workbench does not answer.", remedy: "Start it again with: chainrule serve" });
  }
  if (own.signal.aborted) return;
  $("#training").hidden = true;
  result.ariaBusy = false;
}

function refresh() {
  hangUp();
  fillControls();
  drawMarks();
  document.title = [box.value.trim().split("\n")[0].slice(0, 60), "chainrule"].filter(Boolean).join(" · ");
  if (box.value.trim()) {
    result.ariaBusy = true;
    waiting = setTimeout(() => post("answer", state), PAUSE);
    return;
  }
  clearRefusal();
  flags.remove("answered", "refused");
  for (const part of all("#reading, #names")) part.replaceChildren();
  for (const frame of all("iframe")) frame.remove();
  show.job({ name: state.get("job") ?? "diff", default: "Differentiate" });
}

// A run of typing is one entry in the history, and every other change is one of its own.
function change(fields, isTyped = false) {
  for (const [name, values] of Object.entries(fields)) {
    state.delete(name);
    for (const value of values) if (value) state.append(name, value);
  }
  if ("job" in fields) scrolled = 0;
  const continues = isTyped && performance.now() - lastTyped < NEW_ENTRY_AFTER;
  lastTyped = isTyped ? performance.now() : -Infinity;
  refresh();
  history[continues ? "replaceState" : "pushState"](null, "", `#${state}`);
}

function openAddress() {
  state = new URLSearchParams(location.hash.slice(1));
  [lastTyped, scrolled] = [-Infinity, 0];
  refresh();
}

async function take(file) {
  const most = Number($("#file").dataset.most);
  if (file.size > most) show.refusal({ cause: `${file.name} is larger than the workbench's limit of ${most / 1e6} MB.` });
  else if (/\.(eq|md|tex)$/i.test(file.name)) change({ text: [(await file.text()).replace(/\r\n?/g, "\n")], job: [] });
  else post(`table?${new URLSearchParams({ name: file.name })}`, file);
}

$("form").addEventListener("input", ({ target }) => {
  if (!target.name) return;
  const isTicked = target.type === "checkbox";
  const controls = isTicked ? all("form :checked").filter(({ name }) => name === target.name) : [target];
  change({ [target.name]: controls.map(({ value }) => value) }, target.type.startsWith("text"));
});
$("form").addEventListener("submit", event => event.preventDefault());
$("#table button").addEventListener("click", () => (change({ table: [] }), box.focus()));
$("#training button").addEventListener("click", () => fetch(`stop?id=${request.id}`, { method: "POST" }));
$("#file").addEventListener("change", ({ target }) => {
  if (target.files.length) take(target.files[0]);
  target.value = "";
});
for (const button of all("#downloads button"))
  button.addEventListener("click", async () => {
    const choice = new URLSearchParams({ save: button.value, worksheet: $("#worksheet").checked ? "on" : "" });
    const wasBusy = result.ariaBusy === "true";
    closeMenus();
    if (!box.value.trim()) return show.refusal({ cause: "There is nothing to download yet." });
    await post("answer", `${state}&${choice}`, true);
    if (wasBusy && request.isDownload && !request.signal.aborted) refresh();
  });

function closeMenus(except) {
  for (const menu of all(".menu[open]").filter(menu => menu !== except)) {
    if (menu.contains(document.activeElement)) menu.firstElementChild.focus();
    menu.open = false;
  }
}
addEventListener("keydown", ({ key }) => key === "Escape" && closeMenus());
addEventListener("blur", () => closeMenus());
addEventListener("click", ({ target }) => {
  const link = target.closest("a");
  closeMenus(link ? null : target.closest(".menu"));
  if (link) setTimeout(() => box.focus());
});

// While a file is dragged, the frame must not catch it.
addEventListener("dragover", event => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  flags.add("dragging");
});
addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || flags.remove("dragging"));
addEventListener("drop", event => {
  flags.remove("dragging");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  take(event.dataTransfer.files[0]);
});
addEventListener("message", ({ source, data }) => {
  if (!all("iframe").some(frame => frame.contentWindow === source)) return;
  if (data.isDragging) return flags.add("dragging");
  result.style.setProperty("--height", `${data.height}px`);
  scrolled = data.top;
});
addEventListener("hashchange", openAddress);
openAddress();
box.focus(); // autofocus waits for the first paint, and keys pressed before it are lost
