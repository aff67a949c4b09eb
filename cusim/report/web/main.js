// Joins the pointer, the keys and the buttons to the view and the listing.

const CLICK_PIXELS = 4; // a press that moves less is a click

class Page {
  constructor(data) {
    this.data = data;
    [this.scroller, this.canvas, this.status] = ["lanes", "canvas", "status"].map((id) => document.getElementById(id));
    this.view = new View(data.runs);
    this.painter = new Painter(this.canvas, this.view, data.activities);
    this.hovered = this.pinned = this.hoveredLine = this.measure = this.drag = null;
    this.measuring = false;
    fillLegend(data.activities);
    this.listing = new Listing(
      data,
      (run, code) => this.pickLine(run, code),
      (run, code) => this.change(() => (this.hoveredLine = code < 0 ? null : { listing: run.listing, code })),
    );
    this.bindPointer();
    this.bindCommands();
    this.scroller.onscroll = () => this.change(() => this.hover(null));
    new ResizeObserver(() => this.resize()).observe(this.scroller);
    this.resize();
  }

  resize() {
    const { clientWidth, clientHeight } = this.scroller;
    this.view.arrange(clientWidth, clientHeight);
    this.painter.resize(clientWidth, clientHeight);
    document.getElementById("extent").style.height = `${Math.max(0, this.view.height - clientHeight)}px`;
    this.listing.draw();
    this.paint();
  }

  /** Make a change, and repaint once before the next frame. */
  change(action) {
    action();
    this.status.textContent = this.statusLine();
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.paint();
    });
  }

  paint() {
    const { hovered, pinned, measure } = this;
    const line = this.hoveredLine ?? (pinned && { listing: pinned.run.listing, code: pinned.wave.code[pinned.row] });
    this.painter.paint(this.scroller.scrollTop, { hovered, pinned, measure, line });
  }

  statusLine() {
    if (this.measure) return measureLine(this.measure);
    if (this.pinned) return recordLines(this.pinned, this.data.states).slice(0, 5).join(" · ");
    const [{ left, marks }] = this.view.runs;
    const iteration = countUpTo(marks, left);
    const stretch = `Cycles ${formatted(Math.max(0, left))} to ${formatted(left + this.view.span)}`;
    return iteration ? `${stretch}, from iteration ${iteration} of the ${marks.length} drawn` : stretch;
  }

  place(event) {
    const box = this.canvas.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top + this.scroller.scrollTop };
  }

  /** Describe what lies under the pointer. With no event, describe nothing. */
  hover(event) {
    const { x, y } = event ? this.place(event) : { x: 0, y: 0 };
    const lane = x >= GUTTER ? this.view.laneAt(y) : null;
    this.hovered = lane ? withRelations(recordAt(lane, this.view.time(lane.run, x))) : null;
    this.listing.mark("hovered", this.hovered, !this.pinned);
    let lines = [];
    if (this.hovered) lines = recordLines(this.hovered, this.data.states);
    else if (lane && lane.kind !== "wave") lines = unitLines(lane, this.view.span);
    showTip(lines, event?.clientX, event?.clientY);
  }

  pin(record) {
    this.pinned = record;
    this.measure = null;
    this.listing.mark("selected", record);
  }

  pickLine(run, code) {
    const record = withRelations(nearestExecution(run, code, run.left + this.view.span / 2));
    this.change(() => {
      this.pin(record);
      if (!record) return;
      this.view.reveal(record);
      const { y, height } = record.wave.lane;
      const { scrollTop, clientHeight } = this.scroller;
      if (y < scrollTop || y + height > scrollTop + clientHeight) this.scroller.scrollTop = y - clientHeight / 2;
    });
  }

  bindPointer() {
    const { canvas, view } = this;
    canvas.onpointerdown = (event) => {
      const { x, y } = this.place(event);
      if (event.button !== 0 || x < GUTTER) return;
      const run = view.runAt(y);
      const measures = this.measuring || event.shiftKey || y < run.y + HEADING + RULER;
      this.drag = { run, measures, x, from: Math.round(view.time(run, x)), moved: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => this.change(() => (this.drag ? this.dragTo(this.place(event).x) : this.hover(event)));
    canvas.onpointerup = (event) => {
      const clicked = this.drag && !this.drag.moved;
      this.drag = null;
      if (!clicked) return;
      this.change(() => {
        this.hover(event);
        this.pin(this.hovered);
      });
    };
    canvas.onpointercancel = () => (this.drag = null);
    canvas.onpointerleave = () => this.change(() => this.hover(null));
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  dragTo(x) {
    const { drag, view } = this;
    drag.moved ||= Math.abs(x - drag.x) >= CLICK_PIXELS;
    if (!drag.moved) return;
    this.hover(null);
    if (drag.measures) this.measure = { run: drag.run, from: drag.from, to: Math.round(view.time(drag.run, x)) };
    else view.pan(view.time(drag.run, drag.x) - view.time(drag.run, x));
    drag.x = x;
  }

  wheel(event) {
    const { x } = this.place(event);
    if (x < GUTTER) return; // over the names, the wheel scrolls
    event.preventDefault();
    const unit = event.deltaMode ? 30 : 1;
    const sideways = event.shiftKey ? event.deltaX + event.deltaY : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
    this.change(() => {
      if (sideways) this.view.pan((unit * sideways * this.view.span) / this.view.width);
      else this.view.zoom(Math.exp(unit * event.deltaY * (event.ctrlKey ? 0.01 : 0.003)), x); // a pinch sets ctrlKey
      this.hover(event);
    });
  }

  bindCommands() {
    const { view } = this;
    const commands = [
      ["previous", ["p"], () => view.step(-1)],
      ["next", ["n"], () => view.step(1)],
      ["zoom-in", ["w", "+", "="], () => view.zoom(1 / 1.6)],
      ["zoom-out", ["s", "-"], () => view.zoom(1.6)],
      ["home", ["h"], () => view.home()],
      ["whole", ["f"], () => view.whole()],
      ["measure", ["m"], () => document.getElementById("measure").setAttribute("aria-pressed", (this.measuring = !this.measuring))],
      [null, ["a", "arrowleft"], () => view.pan(-view.span / 5)],
      [null, ["d", "arrowright"], () => view.pan(view.span / 5)],
      [null, ["escape"], () => this.pin(null)],
    ];
    const perform = (action) => {
      this.hover(null);
      this.change(action);
    };
    for (const [id, , action] of commands) if (id) document.getElementById(id).onclick = () => perform(action);
    for (const id of ["previous", "next"]) document.getElementById(id).disabled = view.runs.every((run) => !run.marks.length);
    document.onkeydown = (event) => {
      const command = commands.find(([, keys]) => keys.includes(event.key.toLowerCase()));
      if (!command || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      perform(command[2]);
    };
  }
}

loadData().then(
  (data) => {
    window.timeline = new Page(data);
    timeline.change(() => (document.body.dataset.ready = "true"));
  },
  (error) => (document.getElementById("status").textContent = `This browser cannot read the timeline: ${error}`),
);
