// A button beside each equation copies its LaTeX, with the numbers that it shows now. One copies each listing.
function addCopyButtons(root) {
  const ICON = '<svg viewBox="0 0 16 16" aria-hidden="true"><rect x="5.5" y="5.5" width="9" height="9" rx="1.5"/><path d="M10.5 3V1.5h-9v9H3"/></svg>';
  const SIGNS = { "−": "-", "×": " \\times ", "∞": "\\infty ", undefined: "\\text{undefined}" };
  function numberLatex(element) {
    const parts = [...element.children].map(numberLatex);
    if (element.localName === "msup") return `${parts[0]}^{${parts[1]}}`;
    return parts.length ? parts.join("") : element.textContent.replace(/[−×∞]|undefined/g, sign => SIGNS[sign]);
  }
  function textOf(holder) {
    const live = key => holder.querySelector(`[data-live="${CSS.escape(key)}"]`);
    const latex = holder.dataset.latex?.replace(/«([\w ,]+)»/g, (whole, key) => (live(key) ? numberLatex(live(key)) : whole));
    return latex ?? holder.querySelector("pre").textContent + "\n";
  }
  async function copied(text) {
    try {
      await navigator.clipboard.writeText(text);
      return true;
    } catch {
      // There is no such clipboard over plain HTTP, nor in some frames.
      const put = event => (event.clipboardData.setData("text/plain", text), event.preventDefault());
      document.addEventListener("copy", put);
      const isDone = document.execCommand("copy");
      document.removeEventListener("copy", put);
      return isDone;
    }
  }
  for (const holder of root.querySelectorAll("[data-latex], .listing")) {
    const words = holder.dataset.latex ? "Copy as LaTeX" : "Copy the code";
    const anchor = holder.matches(".equations[id] > :is(:first-child, [data-line])") && holder.parentElement.id;
    const link = anchor ? `<a href="#${anchor}" title="Link to this gradient" aria-label="Link to this gradient">#</a>` : "";
    const button = `<button type="button" class="copy" title="${words}" aria-label="${words}">${ICON}</button>`;
    holder.insertAdjacentHTML("beforeend", `<span class="tools">${link}${button}</span>`);
  }
  root.addEventListener("click", async ({ target }) => {
    const button = target.closest("button.copy");
    if (!button) return;
    button.dataset.outcome = (await copied(textOf(button.closest("[data-latex], .listing")))) ? "Copied" : "The browser would not copy";
    setTimeout(() => delete button.dataset.outcome, 1500);
  });
}
