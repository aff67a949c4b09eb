// Joins the pointer, the keys and the buttons to the view, the listing and the table.

const CLICK_PIXELS = 4; // a press that moves less is a click

/** A record itself, or the one that costs a gap the most. */
const chargedRecord = (thing) => (thing?.parts ? thing.parts[0].record : thing);

class Page {
  constructor(data) {
    this.data = data;
    [this.scroller, this.canvas, this.status] = ["lanes", "canvas", "status"].map(byId);
    this.view = new View(data.runs);
    this.painter = new Painter(this.canvas, this.view, data);
    this.hovered = this.pinned = this.hoveredLine = this.measure = this.drag = null;
    this.measuring = false;
    fillLegend(data.activities);
    fillVerdicts(data.runs);
    this.listing = new Listing(data, (code, event) => this.pickLine(code, event), (code, event) => this.hoverLine(code, event));
    this.tables = new Tables(data, (record) => this.goTo(record), () => this.listing.open(this.run, this.tables.losses));
    byId("choice").append(...data.runs.map((run) => element("option", shortened(runName(run), 40))));
    Object.assign(byId("choice"), { hidden: data.runs.length < 2, onchange: () => this.choose(data.runs[byId("choice").selectedIndex]) });
    this.choose(data.runs[0]);
    const dark = matchMedia("(prefers-color-scheme: dark)");
    dark.onchange = () => this.change(() => this.painter.theme(dark.matches));
    this.painter.theme(dark.matches);
    bindDivider("beside-listing", "width");
    bindDivider("above-table", "height");
    this.bindPointer();
    this.bindCommands();
    this.scroller.onscroll = () => this.change(() => this.hover(null));
    new ResizeObserver(() => this.resize()).observe(this.scroller);
    this.resize();
  }

  /** Show a run in the listing and the table. */
  choose(run) {
    if (run === this.run) return;
    this.run = run;
    byId("choice").selectedIndex = this.data.runs.indexOf(run);
    this.tables.open(run);
    this.listing.open(run, this.tables.losses);
  }

  resize() {
    const { clientWidth, clientHeight } = this.scroller;
    this.view.arrange(clientWidth, clientHeight);
    this.painter.resize(clientWidth, clientHeight);
    byId("extent").style.height = `${Math.max(0, this.view.height - clientHeight)}px`;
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
    const record = chargedRecord(pinned);
    const line = this.hoveredLine ?? (record && { listing: record.run.listing, code: record.wave.code[record.row] });
    this.painter.paint(this.scroller.scrollTop, { hovered, pinned, measure, line });
  }

  statusLine() {
    if (this.measure) return measureLine(this.measure);
    const { left, marks, length } = this.run;
    const stretch = `Cycles ${formatted(withinRun(this.run, left))} to ${formatted(withinRun(this.run, left + this.view.span))} of ${formatted(length)}`;
    const mark = countUpTo(marks.cycle, left) - 1;
    if (mark < 0 || skipAt(this.run, left)) return stretch;
    const whose = marks.group.some((group) => group !== marks.group[0]) ? ` in workgroup ${marks.group[mark]}` : "";
    return `${stretch}, from iteration ${formatted(marks.number[mark])} of ${formatted(marks.total[mark])}${whose}`;
  }

  place(event) {
    const box = this.canvas.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top + this.scroller.scrollTop };
  }

  /** Describe what lies under the pointer. With no event, describe nothing. */
  hover(event) {
    const { x, y } = event ? this.place(event) : { x: 0, y: 0 };
    const lane = x >= this.view.gutter ? this.view.laneAt(y) : null;
    const cycle = lane && this.view.cycle(lane.run, x);
    const skip = lane && skipAt(lane.run, cycle);
    this.hovered = null;
    if (lane && !skip) {
      const time = timeOf(lane.run, cycle);
      this.hovered = lane.idle ? withCauses(gapAt(lane, time)) : withRelations(recordAt(lane, time));
    }
    this.listing.mark("hovered", chargedRecord(this.hovered));
    let lines = [];
    if (skip) lines = skipLines(skip);
    else if (this.hovered) lines = linesOf(this.hovered, this.data);
    else if (lane && lane.kind !== "wave") lines = unitLines(lane, this.view.span);
    showTip(lines, event?.clientX, event?.clientY);
  }

  hoverLine(code, event) {
    this.change(() => (this.hoveredLine = code < 0 ? null : { listing: this.run.listing, code }));
    this.listing.markCode("hovered", code);
    showTip(code < 0 ? [] : this.listing.describe(code), event.clientX, event.clientY);
  }

  /** Keep a record or a gap outlined, with its details below the listing. Null lets go. */
  pin(thing) {
    this.pinned = thing;
    this.measure = null;
    this.tables.unmark();
    if (thing) this.choose(thing.run);
    showLines(byId("details"), thing ? linesOf(thing, this.data) : []);
    this.listing.mark("selected", chargedRecord(thing));
  }

  /** Go to the worst execution of an instruction, or with Shift to the nearest. */
  pickLine(code, event) {
    const { run } = this;
    if (event.shiftKey) this.goTo(nearestExecution(run, code, timeOf(run, run.left + this.view.span / 2)));
    else this.goTo(recordOf(run, this.tables.losses.worst.subarray(2 * code)));
  }

  goTo(record) {
    this.change(() => {
      this.pin(withRelations(record));
      if (!record) return;
      this.view.centre([record, ...(this.data.difference ? counterparts(record, this.data.runs) : [])]);
      const { y, height } = record.wave.lane;
      const { scrollTop, clientHeight } = this.scroller;
      if (y < scrollTop || y + height > scrollTop + clientHeight) this.scroller.scrollTop = y - clientHeight / 2;
    });
  }

  bindPointer() {
    const { canvas, view } = this;
    canvas.onpointerdown = (event) => {
      const { x, y } = this.place(event);
      if (event.button !== 0 || x < this.view.gutter) return;
      const run = view.runAt(y);
      const measures = this.measuring || event.shiftKey || y < run.y + HEADING + RULER;
      this.drag = { run, measures, x, from: withinRun(run, Math.round(view.cycle(run, x))), moved: false };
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
    if (drag.measures) this.measure = { run: drag.run, from: drag.from, to: withinRun(drag.run, Math.round(view.cycle(drag.run, x))) };
    else view.pan(view.cycle(drag.run, drag.x) - view.cycle(drag.run, x));
    drag.x = x;
  }

  wheel(event) {
    const { x } = this.place(event);
    if (x < this.view.gutter) return; // over the names, the wheel scrolls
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
    const typeIn = (id) => {
      byId(id).focus();
      byId(id).select();
    };
    const commands = [
      ["previous", ["p"], () => view.step(-1)],
      ["next", ["n"], () => view.step(1)],
      ["zoom-in", ["w", "+", "="], () => view.zoom(1 / 1.6)],
      ["zoom-out", ["s", "-"], () => view.zoom(1.6)],
      ["home", ["h"], () => view.home()],
      ["whole", ["f"], () => view.whole()],
      ["measure", ["m"], () => byId("measure").setAttribute("aria-pressed", (this.measuring = !this.measuring))],
      ["hot-loop", ["l"], () => this.listing.showHotLoop()],
      [null, ["/"], () => typeIn("search")],
      [null, ["g"], () => typeIn("go-to")],
      [null, ["a", "arrowleft"], () => view.pan(-view.span / 5)],
      [null, ["d", "arrowright"], () => view.pan(view.span / 5)],
      [null, ["escape"], () => this.pin(null)],
    ];
    const perform = (action) => {
      this.hover(null);
      this.change(action);
    };
    for (const [id, , action] of commands) if (id) byId(id).onclick = () => perform(action);
    for (const id of ["previous", "next"]) byId(id).disabled = view.runs.every((run) => !run.marks.cycle.length);
    document.onkeydown = (event) => {
      if (event.target.matches("input")) return void (event.key === "Escape" && event.target.blur());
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
  (error) => (byId("status").textContent = `This browser cannot read the timeline: ${error}`),
);
