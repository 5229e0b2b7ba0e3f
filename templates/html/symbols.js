// Pointing at a symbol, or moving the focus to its slider, lights it wherever it stands.
function lightSymbols(root, markup) {
  const names = new Map(), probe = document.createElement("div");
  for (const [source, name] of Object.entries(markup)) {
    probe.innerHTML = `<math>${source}</math>`;
    names.set(probe.firstChild.innerHTML, name);
  }
  const visit = element => {
    const name = element.childElementCount < 4 && names.get(element.outerHTML);
    if (name) element.dataset.name = name;
    // Of a letter with subscripts, only the letter can be a symbol; a hat makes another symbol of it.
    else if (element.localName === "msub") visit(element.firstElementChild);
    else if (element.localName !== "mover") [...element.children].forEach(visit);
  };
  // A rule in general form has letters of its own.
  root.querySelectorAll("math:not(.reason *, .aside *)").forEach(visit);
  const light = ({ target }) => {
    const source = target.closest(".slider")?.querySelector("[data-name]") ?? target.closest("[data-name]");
    root.querySelectorAll(".lit").forEach(element => element.classList.remove("lit"));
    if (!source) return;
    const same = `[data-name="${CSS.escape(source.dataset.name)}"]`;
    root.querySelectorAll(same).forEach(element => element.classList.add("lit"));
  };
  root.addEventListener("pointerover", light);
  root.addEventListener("focusin", light);
}
