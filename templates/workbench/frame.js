// This runs after a document, in its frame, which the page cannot look into.
const tell = () => parent.postMessage({ height: document.body.offsetHeight, top: scrollY }, "*");
scrollTo(0, Number(window.name));
addEventListener("scroll", tell);
addEventListener("load", tell); // a frame that is off the screen observes nothing
new ResizeObserver(tell).observe(document.body);
for (const link of document.querySelectorAll('a:not([href^="#"])')) link.target = "_blank";
for (const link of document.querySelectorAll('a[href^="#"]'))
  link.addEventListener("click", event => {
    event.preventDefault(); // Back is for the input
    const heading = document.getElementById(link.getAttribute("href").slice(1));
    heading?.setAttribute("tabindex", -1);
    heading?.scrollIntoView();
    heading?.focus();
  });
addEventListener("dragenter", ({ dataTransfer }) => {
  if (dataTransfer.types.includes("Files")) parent.postMessage({ isDragging: true }, "*");
});
