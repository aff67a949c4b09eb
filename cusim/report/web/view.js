// What is on screen: where each lane lies, and which cycles it shows. All runs share one scale; each has its own start.

const LABEL_LETTERS = 23;
const HEADING = 20;
const RULER = 16;
const FEWEST_CYCLES = 16;
const LANE_HEIGHTS = { wave: 1, matrix: 0.45, unit: 0.6 };

const laneLabel = (label) => shortened(label.replace(/^workgroup /, "wg "), LABEL_LETTERS);

class View {
  constructor(runs) {
    this.runs = runs;
    this.longest = Math.max(...runs.map((run) => Math.max(run.length, run.end - run.start)));
    const labels = runs.flatMap((run) => [...run.waves, ...run.lanes.filter(({ kind }) => kind === "wave")]);
    this.gutter = 70 + 6 * Math.max(12, largest(labels.map(({ label }) => laneLabel(label).length))); // pixels left of the lanes
    this.width = 1; // of the lanes, in pixels
    this.height = 0;
    this.home();
  }

  /** Give each run and lane its `y`, with lanes as tall as fit in the window, within limits. */
  arrange(width, height) {
    this.width = Math.max(1, width - this.gutter - 10);
    const place = (unit) => {
      let y = 0;
      for (const run of this.runs) {
        run.y = y;
        y += HEADING + RULER;
        run.lanes.forEach((lane, index) => {
          lane.first = lane.group !== run.lanes[index - 1]?.group;
          lane.y = y + (lane.first ? Math.min(6, Math.round(unit / 5)) : 0);
          lane.height = Math.max(9, Math.round(unit * LANE_HEIGHTS[lane.kind]));
          y = lane.y + lane.height + (unit > 16 ? 2 : 1);
        });
        run.bottom = y;
        y += 6;
      }
      return y;
    };
    let unit = 44;
    while ((this.height = place(unit)) > height && unit > 11) unit--;
  }

  xOfCycle(run, cycle) {
    return this.gutter + ((cycle - run.left) * this.width) / this.span;
  }

  x(run, time) {
    return this.xOfCycle(run, cycleOf(run, time));
  }

  /** The first and the last time on screen. */
  times(run) {
    return [timeOf(run, run.left), timeOf(run, run.left + this.span)];
  }

  cycle(run, x) {
    return run.left + ((x - this.gutter) * this.span) / this.width;
  }

  runAt(y) {
    return this.runs.findLast((run) => run.y <= y) ?? this.runs[0];
  }

  laneAt(y) {
    return this.runAt(y).lanes.find((lane) => lane.y - 1 <= y && y < lane.y + lane.height + 1);
  }

  home() {
    this.span = this.runs[0].end - this.runs[0].start;
    for (const run of this.runs) run.left = run.start;
  }

  whole() {
    this.span = this.longest;
    for (const run of this.runs) run.left = 0;
  }

  /** Move all runs alike, but never so far that all of them leave the screen. */
  pan(cycles) {
    const earliest = Math.min(...this.runs.map((run) => -run.left)) - this.span / 2;
    const latest = Math.max(...this.runs.map((run) => run.length - run.left)) - this.span / 2;
    const step = Math.min(Math.max(cycles, earliest), latest);
    for (const run of this.runs) run.left += step;
  }

  /** Multiply the cycles on screen by `factor`, keeping the time at `x` in its place. */
  zoom(factor, x = this.gutter + this.width / 2) {
    const span = Math.min(Math.max(this.span * factor, FEWEST_CYCLES), 1.5 * this.longest + FEWEST_CYCLES);
    const shift = ((this.span - span) * (x - this.gutter)) / this.width;
    this.span = span;
    this.pan(shift);
  }

  /** Go one iteration on (1) or back (-1) in each run, to the same place within it. */
  step(direction) {
    for (const run of this.runs) {
      const marks = run.marks.cycle;
      const current = countUpTo(marks, run.left) - 1;
      const target = marks[current + direction];
      if (target === undefined) continue;
      const within = current < 0 ? 0 : run.left - marks[current];
      const length = (marks[current + direction + 1] ?? run.length) - target;
      run.left = target + (within < length ? within : 0);
    }
  }

  /** Bring records of different runs to the middle of the screen, at a zoom that shows the first clearly. */
  centre(records) {
    const lengthOf = ({ wave, row }) => doneAt(wave, row) - idleAt(wave, row);
    const [first] = records;
    const near = Math.min(this.span, first.run.end - first.run.start, Math.max(40 * lengthOf(first), this.width));
    this.zoom(Math.max(near, 1.5 * lengthOf(first)) / this.span);
    for (const record of records) {
      const middle = cycleOf(record.run, issueAt(record.wave, record.row)) - lengthOf(record) / 2;
      record.run.left = Math.max(0, middle - this.span / 2);
    }
  }
}
