// Draws the lanes. The work of a frame follows the pixels on screen, not the instructions in the run.

const INK = "#222";
const FAINT = "#666";

class Painter {
  constructor(canvas, view, activities) {
    Object.assign(this, { canvas, view });
    this.context = canvas.getContext("2d");
    this.strips = document.createElement("canvas");
    this.colours = activities.map(({ colour }) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16)));
  }

  resize(width, height) {
    this.ratio = window.devicePixelRatio;
    Object.assign(this, { width, height });
    Object.assign(this.canvas, { width: width * this.ratio, height: height * this.ratio });
    Object.assign(this.canvas.style, { width: `${width}px`, height: `${height}px` });
  }

  /** Draw the part from `top` down. `focus` has the hovered and pinned records, the marked line and the measure. */
  paint(top, focus) {
    const { context, view } = this;
    context.setTransform(this.ratio, 0, 0, this.ratio, 0, -top * this.ratio);
    context.fillStyle = "#fff";
    context.fillRect(0, top, this.width, this.height);
    context.textBaseline = "middle";
    const lanes = view.runs.flatMap((run) => run.lanes).filter(({ y, height }) => y + height > top && y < top + this.height);
    for (const run of view.runs) this.heading(run);
    for (const lane of lanes) this.label(lane);
    context.save();
    context.beginPath();
    context.rect(GUTTER, top, view.width + 1, this.height);
    context.clip();
    this.spans(lanes);
    for (const lane of lanes) {
      this.instructions(lane);
      if (focus.line?.listing === lane.run.listing) this.executions(lane, focus.line.code);
    }
    for (const run of view.runs) this.ruler(run);
    for (const record of [focus.pinned, focus.hovered]) if (record) this.record(record);
    if (focus.measure) this.measure(focus.measure);
    context.restore();
  }

  text(words, x, y, font, colour = INK, align = "left") {
    Object.assign(this.context, { font: `${font} system-ui, sans-serif`, fillStyle: colour, textAlign: align });
    this.context.fillText(words, x, y);
    return this.context.measureText(words).width;
  }

  tag(words, x, y) {
    this.context.font = "bold 11px system-ui, sans-serif";
    const width = this.context.measureText(words).width + 10;
    const middle = Math.min(Math.max(x, GUTTER + width / 2), GUTTER + this.view.width - width / 2);
    this.context.fillStyle = INK;
    this.context.fillRect(middle - width / 2, y - 8, width, 16);
    this.text(words, middle, y + 1, "bold 11px", "#fff", "center");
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
    const width = this.text(shortened(run.label, 48), 8, run.y + 15, "bold 14px");
    this.text(run.caption, Math.max(GUTTER, width + 24), run.y + 15, "12px");
    this.text("cycle", GUTTER - 6, run.y + HEADING + RULER / 2, "10px", FAINT, "right");
  }

  label(lane) {
    const middle = lane.y + lane.height / 2 + 1;
    if (lane.first) this.text(lane.group, 8, middle, "bold 11px");
    const [font, colour] = lane.kind === "wave" ? ["11px", INK] : ["9px", FAINT];
    const waves = this.onScreen(lane);
    const label = waves.length === 1 ? waves[0][0].label : lane.label;
    this.text(shortened(label.replace(/^workgroup /, "wg "), 23), GUTTER - 6, middle, font, colour, "right");
  }

  /** Each layer becomes one row of pixels, as opaque as the layer is dense there, and is stretched over its lane. */
  spans(lanes) {
    const { context, view, strips } = this;
    const layers = lanes.flatMap((lane) => lane.layers.map((layer) => [lane, layer]));
    if (!layers.length) return;
    const image = new ImageData(Math.ceil(view.width * this.ratio), layers.length);
    layers.forEach(([lane, layer], row) => this.strip(image, row, layer, lane.run.left));
    if (strips.width !== image.width || strips.height < image.height) {
      Object.assign(strips, { width: image.width, height: image.height });
    }
    strips.getContext("2d").putImageData(image, 0, 0);
    context.fillStyle = "#f1f1f1";
    for (const lane of lanes) if (lane.kind !== "wave") context.fillRect(GUTTER, lane.y, view.width, lane.height);
    context.imageSmoothingEnabled = false;
    layers.forEach(([lane, layer], row) => {
      const [top, bottom] = [layer.top, layer.bottom].map((share) => lane.y + Math.round(share * lane.height));
      context.drawImage(strips, 0, row, image.width, 1, GUTTER, top, view.width, bottom - top);
    });
  }

  strip({ data, width }, row, layer, left) {
    const [red, green, blue] = this.colours[layer.activity];
    const cycles = this.view.span / width;
    let passed = countUpTo(layer.edges, left);
    let before = coveredBefore(layer, left, passed);
    for (let pixel = 0, at = 4 * row * width; pixel < width; pixel++, at += 4) {
      const time = left + (pixel + 1) * cycles;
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
    const { left } = lane.run;
    return lane.waves
      .filter((wave) => wave.begin < left + this.view.span && wave.times.at(-1) > left)
      .map((wave) => [wave, rowAt(wave, left), Math.min(rowAt(wave, left + this.view.span) + 1, wave.code.length)]);
  }

  /** From near enough, part the instructions and name them. */
  instructions(lane) {
    const { view } = this;
    const { run } = lane;
    if (view.span > view.width) return;
    for (const [wave, first, end] of this.onScreen(lane)) {
      for (let row = first; row < end; row++) {
        const [from, to] = [view.x(run, idleAt(wave, row)), view.x(run, doneAt(wave, row))];
        this.name(lane, run.listing.text[wave.code[row]], Math.max(from, GUTTER), to);
      }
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
    Object.assign(context, { fillStyle: "#000", strokeStyle: "#fff", lineWidth: 1 });
    context.fill();
    context.stroke();
  }

  name(lane, text, from, to) {
    const { context } = this;
    context.fillStyle = "#ffffffa0";
    context.fillRect(Math.round(to) - 1, lane.y, 1, lane.height);
    const letters = Math.floor((to - from - 6) / 6.1);
    if (letters < 6) return;
    const words = shortened(text, letters);
    context.fillStyle = "#ffffffd0";
    context.fillRect(from + 2, lane.y + lane.height / 2 - 5, words.length * 6.1 + 2, 11);
    Object.assign(context, { font: "10px ui-monospace, monospace", fillStyle: INK, textAlign: "left" });
    context.fillText(words, from + 3, lane.y + lane.height / 2 + 1);
  }

  ruler(run) {
    const { view } = this;
    const [top, right] = [run.y + HEADING, run.left + view.span];
    this.context.fillStyle = "#f6f6f6";
    this.context.fillRect(GUTTER, top, view.width, RULER);
    const least = Math.max(1, (90 * view.span) / view.width);
    const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(least))).find((size) => size >= least);
    for (let time = Math.max(0, Math.ceil(run.left / step) * step); time <= right; time += step) {
      this.line(view.x(run, time), top + 4, top + RULER, FAINT);
      this.text(formatted(time), view.x(run, time) + 4, top + RULER / 2, "10px", FAINT);
    }
    const marks = run.marks.subarray(countUpTo(run.marks, run.left - 1), countUpTo(run.marks, right));
    if (marks.length < view.width / 25) {
      for (const mark of marks) this.line(view.x(run, mark), top + RULER, run.bottom, INK, [4, 3]);
    }
    for (const { time, cycles } of run.cuts.filter(({ time }) => run.left <= time && time <= right)) {
      this.line(view.x(run, time), top, run.bottom, "#000");
      this.tag(`${formatted(cycles)} more cycles of the loop left out`, view.x(run, time), top + RULER / 2);
    }
  }

  /** Outline a record, with its links between access and wait, and the waves that it meets at a barrier. */
  record(record) {
    const { run, wave, meeting, links } = record;
    for (const [access, wait] of links) {
      this.outline({ run, wave, row: access === record.row ? wait : access }, 1);
      this.arc(this.view.x(run, issueAt(wave, access)), this.view.x(run, issueAt(wave, wait)), wave.lane.y);
    }
    for (const member of meeting) this.outline(member, 1.5);
    if (meeting.length) {
      const last = meeting.at(-1);
      const lanes = meeting.map((member) => member.wave.lane);
      const [top, bottom] = [Math.min(...lanes.map(({ y }) => y)), Math.max(...lanes.map(({ y, height }) => y + height))];
      this.line(this.view.x(run, readyAt(last.wave, last.row)), top - 4, bottom + 4, "#000");
    }
    this.outline(record, 2.5);
  }

  outline({ run, wave, row }, lineWidth) {
    const [from, to] = [idleAt(wave, row), doneAt(wave, row)].map((time) => this.view.x(run, time));
    Object.assign(this.context, { strokeStyle: "#000", lineWidth });
    this.context.strokeRect(from, wave.lane.y, Math.max(to - from, 1), wave.lane.height);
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
    for (const [strokeStyle, lineWidth] of [["#fff", 3], ["#000", 1.2]]) {
      Object.assign(context, { strokeStyle, lineWidth });
      context.stroke();
    }
  }

  measure({ run, from, to }) {
    const [left, right] = [Math.min(from, to), Math.max(from, to)].map((time) => this.view.x(run, time));
    if (right < GUTTER || left > GUTTER + this.view.width) return;
    this.context.fillStyle = "#00000018";
    this.context.fillRect(left, run.y + HEADING, right - left, run.bottom - run.y - HEADING);
    for (const x of [left, right]) this.line(x, run.y + HEADING, run.bottom, "#000");
    this.tag(`${formatted(Math.abs(to - from))} cycles`, (left + right) / 2, run.y + HEADING + RULER / 2);
  }
}

const shortened = (text, letters) => (text.length > letters ? `${text.slice(0, letters - 1)}…` : text);
