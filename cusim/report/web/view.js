// What is on screen: where each lane lies, and which cycles it shows. All runs share one scale; each has its own start.

const GUTTER = 200;
const HEADING = 24;
const RULER = 20;
const FEWEST_CYCLES = 16;
const LANE_HEIGHTS = { wave: 1, matrix: 0.45, unit: 0.6 };

class View {
  constructor(runs) {
    this.runs = runs;
    this.longest = Math.max(...runs.map((run) => Math.max(run.length, run.end - run.start)));
    this.width = 1; // of the lanes, in pixels
    this.height = 0;
    this.home();
  }

  /** Give each run and lane its `y`, with lanes as tall as fit in the window, within limits. */
  arrange(width, height) {
    this.width = Math.max(1, width - GUTTER - 10);
    const place = (unit) => {
      let y = 0;
      for (const run of this.runs) {
        run.y = y;
        y += HEADING + RULER;
        run.lanes.forEach((lane, index) => {
          lane.first = lane.group !== run.lanes[index - 1]?.group;
          lane.y = y + (lane.first ? 6 : 0);
          lane.height = Math.max(9, Math.round(unit * LANE_HEIGHTS[lane.kind]));
          y = lane.y + lane.height + 2;
        });
        run.bottom = y;
        y += 6;
      }
      return y;
    };
    let unit = 44;
    while ((this.height = place(unit)) > height && unit > 13) unit--;
  }

  x(run, time) {
    return GUTTER + ((time - run.left) * this.width) / this.span;
  }

  time(run, x) {
    return run.left + ((x - GUTTER) * this.span) / this.width;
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
  zoom(factor, x = GUTTER + this.width / 2) {
    const span = Math.min(Math.max(this.span * factor, FEWEST_CYCLES), 1.5 * this.longest + FEWEST_CYCLES);
    const shift = ((this.span - span) * (x - GUTTER)) / this.width;
    this.span = span;
    this.pan(shift);
  }

  /** Go one iteration on (1) or back (-1) in each run, to the same place within it. */
  step(direction) {
    for (const run of this.runs) {
      const current = countUpTo(run.marks, run.left) - 1;
      const target = run.marks[current + direction];
      if (target === undefined) continue;
      const within = current < 0 ? 0 : run.left - run.marks[current];
      const length = (run.marks[current + direction + 1] ?? run.length) - target;
      run.left = target + (within < length ? within : 0);
    }
  }

  reveal({ run, wave, row }) {
    const time = issueAt(wave, row);
    if (time < run.left || time > run.left + this.span) this.pan(time - run.left - this.span / 2);
  }
}
