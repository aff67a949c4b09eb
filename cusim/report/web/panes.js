// The dividers that resize the listing and the table.

const DIVIDER_STEP = 40; // pixels for each press of an arrow key

/** Let a divider set the "width" or "height" of the pane that follows it. */
function bindDivider(id, size) {
  const divider = byId(id);
  const pane = divider.nextElementSibling;
  const [edge, coordinate, steps] =
    size === "width" ? ["right", "clientX", { ArrowLeft: 1, ArrowRight: -1 }] : ["bottom", "clientY", { ArrowUp: 1, ArrowDown: -1 }];
  const resize = (pixels) => (pane.style[size] = `${Math.max(0, pixels)}px`);
  divider.onpointerdown = (event) => {
    event.preventDefault();
    divider.setPointerCapture(event.pointerId);
  };
  divider.onpointermove = (event) => {
    if (divider.hasPointerCapture(event.pointerId)) resize(pane.getBoundingClientRect()[edge] - event[coordinate] - 2);
  };
  divider.onkeydown = (event) => {
    if (!(event.key in steps)) return;
    event.stopPropagation();
    resize(pane.getBoundingClientRect()[size] + steps[event.key] * DIVIDER_STEP);
  };
}
