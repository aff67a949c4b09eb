// Draws the lanes. The work of a frame follows the pixels on screen, not the instructions in the run.

const GAP_NAME_PIXELS = 60; // a narrower gap in a matrix pipe has no room for the name of its cause

class Painter {
  constructor(canvas, view, data) {
    Object.assign(this, { canvas, view, data });
    this.context = canvas.getContext("2d");
    this.strips = document.createElement("canvas");
  }

  /** Take the colours of the light or the dark theme, and hand those of the activities to the style sheet. */
  theme(dark) {
    const root = document.documentElement;
    for (const name of ["paper", "panel", "ink", "faint"]) this[name] = getComputedStyle(root).getPropertyValue(`--${name}`).trim();
    const colours = this.data.activities.map((activity) => (dark ? activity.dark_colour : activity.colour));
    colours.forEach((colour, number) => root.style.setProperty(`--activity-${number}`, colour));
    this.colours = colours.map((colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16)));
  }

  resize(width, height) {
    this.ratio = window.devicePixelRatio;
    Object.assign(this, { width, height });
    Object.assign(this.canvas, { width: width * this.ratio, height: height * this.ratio });
    Object.assign(this.canvas.style, { width: `${width}px`, height: `${height}px` });
  }

  /** Draw the part from `top` down. `focus` has the hovered and pinned record or gap, the marked line and the measure. */
  paint(top, focus) {
    const { context, view } = this;
    context.setTransform(this.ratio, 0, 0, this.ratio, 0, -top * this.ratio);
    context.fillStyle = this.paper;
    context.fillRect(0, top, this.width, this.height);
    context.textBaseline = "middle";
    const lanes = view.runs.flatMap((run) => run.lanes).filter(({ y, height }) => y + height > top && y < top + this.height);
    for (const run of view.runs) this.heading(run);
    for (const lane of lanes) this.label(lane);
    context.save();
    context.beginPath();
    context.rect(this.view.gutter, top, view.width + 1, this.height);
    context.clip();
    this.spans(lanes);
    for (const lane of lanes) {
      this.instructions(lane);
      if (lane.idle) this.gapNames(lane);
      if (focus.line?.listing === lane.run.listing) this.executions(lane, focus.line.code);
    }
    for (const run of view.runs) this.ruler(run);
    for (const thing of [focus.pinned, focus.hovered]) if (thing) this[thing.wave ? "record" : "gap"](thing);
    if (focus.measure) this.measure(focus.measure);
    context.restore();
  }

  text(words, x, y, font, colour = this.ink, align = "left", most = undefined) {
    Object.assign(this.context, { font: `${font} system-ui, sans-serif`, fillStyle: colour, textAlign: align });
    this.context.fillText(words, x, y, most);
    return this.context.measureText(words).width;
  }

  tag(words, x, y) {
    this.context.font = "bold 11px system-ui, sans-serif";
    const width = this.context.measureText(words).width + 10;
    const middle = Math.min(Math.max(x, this.view.gutter + width / 2), this.view.gutter + this.view.width - width / 2);
    this.context.fillStyle = this.ink;
    this.context.fillRect(middle - width / 2, y - 8, width, 16);
    this.text(words, middle, y + 1, "bold 11px", this.paper, "center");
  }

  line(x, top, bottom, colour, dashes = []) {
    const { context } = this;
    Object.assign(context, { strokeStyle: colour, lineWidth: 1 });
    context.setLineDash(dashes);
    context.beginPath();
    context.moveTo(Math.round(x) + 0.5, top);
    context.lineTo(Math.round(x) + 0.5, bottom);
    context.stroke();
    context.setLineDash([]);
  }

  heading(run) {
    const width = this.text(shortened(run.label, 48), 8, run.y + 11, "bold 13px");
    const left = Math.max(this.view.gutter, width + 20);
    this.text(run.caption, left, run.y + 11, "11px", this.ink, "left", this.width - left - 4);
    this.text("cycle", this.view.gutter - 6, run.y + HEADING + RULER / 2, "10px", this.faint, "right");
  }

  label(lane) {
    const middle = lane.y + lane.height / 2 + 1;
    if (lane.first) this.text(lane.group, 8, middle, "bold 11px");
    const [font, colour] = lane.kind === "wave" ? ["11px", this.ink] : ["9px", this.faint];
    const waves = this.onScreen(lane);
    const label = waves.length === 1 ? waves[0][0].label : lane.label;
    this.text(laneLabel(label), this.view.gutter - 6, middle, font, colour, "right");
  }

  /** Each layer becomes one row of pixels, as opaque as the layer is dense there, and is stretched over its lane. */
  spans(lanes) {
    const { context, view, strips } = this;
    const layers = lanes.flatMap((lane) => lane.layers.map((layer) => [lane, layer]));
    if (!layers.length) return;
    const image = new ImageData(Math.ceil(view.width * this.ratio), layers.length);
    layers.forEach(([lane, layer], row) => this.strip(image, row, layer, lane.run));
    if (strips.width !== image.width || strips.height < image.height) {
      Object.assign(strips, { width: image.width, height: image.height });
    }
    strips.getContext("2d").putImageData(image, 0, 0);
    context.fillStyle = this.panel;
    for (const lane of lanes) if (lane.kind !== "wave") context.fillRect(this.view.gutter, lane.y, view.width, lane.height);
    context.imageSmoothingEnabled = false;
    layers.forEach(([lane, layer], row) => {
      const [top, bottom] = [layer.top, layer.bottom].map((share) => lane.y + Math.round(share * lane.height));
      context.drawImage(strips, 0, row, image.width, 1, this.view.gutter, top, view.width, bottom - top);
    });
  }

  strip({ data, width }, row, layer, run) {
    const [red, green, blue] = this.colours[layer.activity];
    const cycles = this.view.span / width;
    const [left] = this.view.times(run);
    let passed = countUpTo(layer.edges, left);
    let before = coveredBefore(layer, left, passed);
    for (let pixel = 0, at = 4 * row * width; pixel < width; pixel++, at += 4) {
      const time = timeOf(run, run.left + (pixel + 1) * cycles);
      if (layer.edges[passed] <= time) passed = countUpTo(layer.edges, time, passed);
      const covered = coveredBefore(layer, time, passed);
      data[at] = red;
      data[at + 1] = green;
      data[at + 2] = blue;
      data[at + 3] = (255 * (covered - before)) / cycles;
      before = covered;
    }
  }

  /** The waves of a lane that are on screen, each with its first row there and the row after its last. */
  onScreen(lane) {
    const [left, right] = this.view.times(lane.run);
    return lane.waves
      .filter((wave) => wave.begin < right && wave.times.at(-1) > left)
      .map((wave) => [wave, rowAt(wave, left), Math.min(rowAt(wave, right) + 1, wave.code.length)]);
  }

  /** From near enough, part the instructions and name them. */
  instructions(lane) {
    const { view } = this;
    const { run } = lane;
    if (view.span > view.width) return;
    for (const [wave, first, end] of this.onScreen(lane)) {
      for (let row = first; row < end; row++) {
        const [from, to] = [view.x(run, idleAt(wave, row)), view.x(run, doneAt(wave, row))];
        this.name(lane, run.listing.text[wave.code[row]], Math.max(from, this.view.gutter), to);
      }
    }
  }

  /** Write its main cause into each gap of a matrix pipe that has room for it. */
  gapNames(lane) {
    const { view } = this;
    const { run } = lane;
    for (let x = view.gutter; x < view.gutter + view.width; x += GAP_NAME_PIXELS) {
      const gap = gapAt(lane, timeOf(run, view.cycle(run, x)));
      if (!gap) continue;
      const [from, to] = [Math.max(view.x(run, gap.from), view.gutter), Math.min(view.x(run, gap.to), view.gutter + view.width)];
      if (to - from < GAP_NAME_PIXELS || from < x - GAP_NAME_PIXELS) continue;
      const [{ cause }] = summed(idlePieces(lane, gap.from, gap.to), (piece) => piece.cause);
      const name = shortened(this.data.causes[cause].name, Math.floor((to - from) / 5));
      this.text(name, (from + to) / 2, lane.y + lane.height / 2 + 1, "9px", this.ink, "center", to - from - 4);
      x = Math.max(x, to - GAP_NAME_PIXELS / 2);
    }
  }

  /** Put a wedge over each execution of instruction `code`, leaving out those that would overlap. */
  executions(lane, code) {
    const { context, view } = this;
    const apart = (8 * view.span) / view.width;
    context.beginPath();
    for (const [wave, first, end] of this.onScreen(lane)) {
      const codes = wave.code.subarray(0, end);
      for (let row = codes.indexOf(code, first); row >= 0; ) {
        const x = view.x(lane.run, (issueAt(wave, row) + doneAt(wave, row)) / 2);
        context.moveTo(x - 4, lane.y - 1);
        context.lineTo(x + 4, lane.y - 1);
        context.lineTo(x, lane.y + 6);
        context.lineTo(x - 4, lane.y - 1);
        row = codes.indexOf(code, Math.max(row + 1, rowAt(wave, issueAt(wave, row) + apart)));
      }
    }
    Object.assign(context, { fillStyle: this.ink, strokeStyle: this.paper, lineWidth: 1 });
    context.fill();
    context.stroke();
  }

  name(lane, text, from, to) {
    const { context } = this;
    context.fillStyle = `${this.paper}a0`;
    context.fillRect(Math.round(to) - 1, lane.y, 1, lane.height);
    const letters = Math.floor((to - from - 6) / 6.1);
    if (letters < 6) return;
    const words = shortened(text, letters);
    context.fillStyle = `${this.paper}d0`;
    context.fillRect(from + 2, lane.y + lane.height / 2 - 5, words.length * 6.1 + 2, 11);
    Object.assign(context, { font: "10px ui-monospace, monospace", fillStyle: this.ink, textAlign: "left" });
    context.fillText(words, from + 3, lane.y + lane.height / 2 + 1);
  }

  ruler(run) {
    const { view } = this;
    const [top, right] = [run.y + HEADING, run.left + view.span];
    this.context.fillStyle = this.panel;
    this.context.fillRect(this.view.gutter, top, view.width, RULER);
    const least = Math.max(1, (90 * view.span) / view.width);
    const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(least))).find((size) => size >= least);
    for (let cycle = Math.max(0, Math.ceil(run.left / step) * step); cycle <= right; cycle += step) {
      this.line(view.xOfCycle(run, cycle), top + 4, top + RULER, this.faint);
      const [x, words] = [view.xOfCycle(run, cycle) + 4, formatted(cycle)];
      if (x + 6 * words.length < view.gutter + view.width) this.text(words, x, top + RULER / 2, "10px", this.faint);
    }
    const [first, end] = [run.left - 1, right].map((cycle) => countUpTo(run.marks.cycle, cycle));
    const [earliest, latest] = view.times(run);
    if (end - first < 2 + (((latest - earliest) / view.span) * view.width) / 25) {
      for (const mark of run.marks.cycle.slice(first, end)) this.line(view.xOfCycle(run, mark), top + RULER, run.bottom, this.ink, [4, 3]);
    }
    for (const skip of run.skips) this.skip(run, skip);
  }

  /** Hatch the cycles of a loop that are not drawn. */
  skip(run, { start, cycles }) {
    const { context, view } = this;
    const left = Math.max(view.xOfCycle(run, start), view.gutter);
    const right = Math.min(view.xOfCycle(run, start + cycles), view.gutter + view.width);
    if (left >= right) return;
    const [top, height] = [run.y + HEADING + RULER, run.bottom - run.y - HEADING - RULER];
    context.save();
    context.beginPath();
    context.rect(left, top, right - left, height);
    context.clip();
    Object.assign(context, { fillStyle: this.paper, strokeStyle: `${this.faint}60`, lineWidth: 1 });
    context.fill();
    for (let x = left - height; x < right; x += 12) {
      context.moveTo(x, top + height);
      context.lineTo(x + height, top);
    }
    context.stroke();
    context.restore();
    if (right - left > 100) this.tag(`${formatted(cycles)} cycles not drawn`, (left + right) / 2, top + Math.min(height / 2, 100));
  }

  /** Outline a gap in a matrix pipe, and the instruction that costs it the most. */
  gap({ lane, from, to, parts: [{ record }] }) {
    this.box(lane, from, to, 2.5);
    if (record) this.outline(record, 1.5);
  }

  /** Outline a record, with its links between access and wait, and the waves that it meets at a barrier. */
  record(record) {
    const { run, wave, meeting, links, charges } = record;
    for (const { lane, pieces } of charges) this.box(lane, pieces[0].from, pieces.at(-1).to, 1);
    for (const [access, wait] of links) {
      this.outline({ run, wave, row: access === record.row ? wait : access }, 1);
      this.arc(this.view.x(run, issueAt(wave, access)), this.view.x(run, issueAt(wave, wait)), wave.lane.y);
    }
    for (const member of meeting) this.outline(member, 1.5);
    if (meeting.length) {
      const last = meeting.at(-1);
      const lanes = meeting.map((member) => member.wave.lane);
      const [top, bottom] = [Math.min(...lanes.map(({ y }) => y)), Math.max(...lanes.map(({ y, height }) => y + height))];
      this.line(this.view.x(run, readyAt(last.wave, last.row)), top - 4, bottom + 4, this.ink);
    }
    this.outline(record, 2.5);
  }

  outline({ wave, row }, lineWidth) {
    this.box(wave.lane, idleAt(wave, row), doneAt(wave, row), lineWidth);
  }

  box({ run, y, height }, from, to, lineWidth) {
    const [left, right] = [from, to].map((time) => this.view.x(run, time));
    Object.assign(this.context, { strokeStyle: this.ink, lineWidth });
    this.context.strokeRect(left, y, Math.max(right - left, 1), height);
  }

  arc(from, to, y) {
    const { context } = this;
    const rise = Math.min(30, 8 + (to - from) / 12);
    context.beginPath();
    context.moveTo(from, y);
    context.bezierCurveTo(from, y - rise, to, y - rise, to, y);
    context.moveTo(to - 4, y - 5);
    context.lineTo(to, y);
    context.lineTo(to + 3, y - 6);
    for (const [strokeStyle, lineWidth] of [[this.paper, 3], [this.ink, 1.2]]) {
      Object.assign(context, { strokeStyle, lineWidth });
      context.stroke();
    }
  }

  measure({ run, from, to }) {
    const [left, right] = [Math.min(from, to), Math.max(from, to)].map((cycle) => this.view.xOfCycle(run, cycle));
    if (right < this.view.gutter || left > this.view.gutter + this.view.width) return;
    this.context.fillStyle = `${this.ink}20`;
    this.context.fillRect(left, run.y + HEADING, right - left, run.bottom - run.y - HEADING);
    for (const x of [left, right]) this.line(x, run.y + HEADING, run.bottom, this.ink);
    this.tag(`${formatted(Math.abs(to - from))} cycles`, (left + right) / 2, run.y + HEADING + RULER / 2);
  }
}

const shortened = (text, letters) => (text.length > letters ? `${text.slice(0, letters - 1)}…` : text);
