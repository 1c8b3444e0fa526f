// What every page does: the Copy button, and the hint over a table that is wider than the window.
for (const button of document.querySelectorAll(".copy")) {
  const code = button.parentElement.querySelector("code");
  button.hidden = false;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard, and a browser may refuse it.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected: copy it now";
    }
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
}

// A signature or a path wraps between its parts.
for (const word of document.querySelectorAll(".facts code span")) {
  word.replaceChildren(...word.textContent.split(/(?<=[|/])/).flatMap((part) => [part, document.createElement("wbr")]));
}

function fitTables() {
  for (const frame of document.querySelectorAll(".scroll")) {
    const isWide = frame.scrollWidth > frame.clientWidth;
    frame.previousElementSibling.hidden = !isWide;
    frame.tabIndex = isWide ? 0 : -1;
    // The rows' names stay in view, if that leaves room for the figures.
    const names = frame.querySelector("th.name");
    frame.classList.toggle("pinned", isWide && names.offsetWidth < frame.clientWidth / 2);
  }
}
addEventListener("resize", fitTables);
fitTables();
