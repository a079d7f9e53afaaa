// Widens the clicked box of a flame graph to the whole picture.
{
  /** @typedef {{element: SVGSVGElement, left: number, right: number}} Box In percent of the whole profile. */

  /** Places are rounded, so neighbours may overlap by this much. */
  const ROUNDING = 0.001;

  /** @type {Box[]} */
  const boxes = Array.from(document.querySelectorAll("svg"))
    .filter((element) => element.classList.contains("box"))
    .map((element) => {
      const left = parseFloat(element.getAttribute("x") ?? "");
      return { element, left, right: left + parseFloat(element.getAttribute("width") ?? "") };
    });

  /** @param {Box} chosen */
  const zoomTo = (chosen) => {
    const scale = 100 / (chosen.right - chosen.left);
    for (const box of boxes) {
      const left = Math.max(box.left, chosen.left);
      const width = Math.max(Math.min(box.right, chosen.right) - left, 0);
      box.element.style.display = width > ROUNDING ? "" : "none";
      box.element.setAttribute("x", `${(left - chosen.left) * scale}%`);
      box.element.setAttribute("width", `${width * scale}%`);
    }
  };

  for (const box of boxes) {
    box.element.addEventListener("click", () => zoomTo(box));
  }
}
