// Unpacks what page.py wrote, and answers questions about it. A record is {run, wave, row}: one executed instruction.
// A "time" is of the drawn timeline. A "cycle" is of the whole run, and also counts the iterations that are skipped.

const byId = (id) => document.getElementById(id);

async function loadData() {
  const data = JSON.parse(byId("data").textContent);
  const packed = Uint8Array.from(atob(byId("arrays").textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const all = new Int32Array(await new Response(stream).arrayBuffer());
  const column = ([offset, length]) => all.subarray(offset, offset + length);
  const times = (place) => {
    let time = 0;
    return Float64Array.from(column(place), (step) => (time += step));
  };
  for (const run of data.runs) {
    run.listing = data.listings[run.listing];
    run.hot = Object.assign(new Set(run.hot), { first: run.hot[0] });
    for (const table of run.tables) table.worst = column(table.worst);
    const isBarrier = new Set(run.listing.barriers);
    for (const wave of run.waves) {
      for (const name of ["code", "latency", "gap", "stall", "toWait"]) wave[name] = column(wave[name]);
      wave.times = times(wave.times);
      wave.barriers = [];
      wave.code.forEach((code, row) => isBarrier.has(code) && wave.barriers.push(row));
    }
    for (const lane of run.lanes) {
      lane.run = run;
      lane.waves = lane.waves.map((number) => run.waves[number]);
      for (const wave of lane.waves) wave.lane = lane;
      if (lane.idle) {
        const { edges, cause, wave, row } = lane.idle;
        lane.idle = { edges: times(edges), cause: column(cause), wave: column(wave), row: times(row) };
      }
      for (const layer of lane.layers) {
        layer.edges = times(layer.edges);
        layer.before = new Float64Array(layer.edges.length / 2 + 1);
        for (let span = 0; 2 * span < layer.edges.length; span++) {
          layer.before[span + 1] = layer.before[span] + layer.edges[2 * span + 1] - layer.edges[2 * span];
        }
      }
    }
  }
  return data;
}

const readyAt = (wave, row) => wave.times[3 * row];
const issueAt = (wave, row) => wave.times[3 * row + 1];
const doneAt = (wave, row) => wave.times[3 * row + 2];
const idleAt = (wave, row) => (row ? doneAt(wave, row - 1) : wave.begin);
const formatted = (number) => Math.round(number).toLocaleString("en-US");
const figure = (number) => (number < 99.95 ? number.toFixed(1) : formatted(number));
/** As `figure`, in at most six letters. */
const briefFigure = (number) => (number < 99999.5 ? figure(number) : number.toLocaleString("en-US", { notation: "compact" }));
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const recordOf = (run, [wave, row]) => (wave < 0 ? null : { run, wave: run.waves[wave], row });

const skippedBefore = (skip, cycle) => Math.min(Math.max(cycle - skip.start, 0), skip.cycles);
const cycleOf = (run, time) => run.skips.reduce((cycle, skip) => cycle + (time >= skip.time ? skip.cycles : 0), time);
/** The time that is drawn at a cycle, or at the edge of the skip that holds it. */
const timeOf = (run, cycle) => run.skips.reduce((time, skip) => time - skippedBefore(skip, cycle), cycle);
const skipAt = (run, cycle) => run.skips.find((skip) => skip.start <= cycle && cycle < skip.start + skip.cycles);
const withinRun = (run, cycle) => Math.min(Math.max(cycle, 0), run.length);

/** How many of the sorted `values` are at most `limit`. The first `low` are known to be. */
function countUpTo(values, limit, low = 0) {
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (values[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The cycles that a layer covers before `time`, which has `passed` of its edges at or before it. */
function coveredBefore(layer, time, passed = countUpTo(layer.edges, time)) {
  return layer.before[passed >> 1] + (passed & 1 ? time - layer.edges[passed - 1] : 0);
}

/** The share of the cycles from `start` to `end` in which these unit lanes are busy. A skip is as busy as what it repeats. */
function busyShare(lanes, start, end) {
  const [{ run }] = lanes;
  const covered = (from, to) => lanes.reduce((sum, { layers: [layer] }) => sum + coveredBefore(layer, to) - coveredBefore(layer, from), 0);
  let busy = covered(timeOf(run, start), timeOf(run, end));
  for (const skip of run.skips) {
    busy += ((skippedBefore(skip, end) - skippedBefore(skip, start)) * covered(...skip.like)) / (skip.like[1] - skip.like[0]);
  }
  return busy / (lanes.length * (end - start));
}

/** The pieces of a matrix pipe's idle time from `start` to `end`, each with its cause and the record that it is charged to. */
function idlePieces({ run, idle }, start, end) {
  const pieces = [];
  for (let piece = countUpTo(idle.edges, start) >> 1; idle.edges[2 * piece] < end; piece++) {
    const [from, to] = idle.edges.subarray(2 * piece, 2 * piece + 2);
    pieces.push({ from, to, cause: idle.cause[piece], record: recordOf(run, [idle.wave[piece], idle.row[piece]]) });
  }
  return pieces;
}

/** The gap between two MFMAs that holds `time`, if there is one. */
function gapAt(lane, time) {
  const [{ edges }] = lane.layers;
  const passed = countUpTo(edges, time);
  const [from, to] = [edges[passed - 1] ?? 0, edges[passed] ?? timeOf(lane.run, lane.run.length)];
  return lane.idle && !(passed & 1) && from <= time && time < to ? { run: lane.run, lane, from, to } : null;
}

/** Pieces with the same `key` added up, the longest first. Each sum keeps its longest piece. */
function summed(pieces, key) {
  const sums = new Map();
  for (const piece of pieces.toSorted((a, b) => b.to - b.from - (a.to - a.from))) {
    if (!sums.has(key(piece))) sums.set(key(piece), { ...piece, cycles: 0 });
    sums.get(key(piece)).cycles += piece.to - piece.from;
  }
  return [...sums.values()].sort((a, b) => b.cycles - a.cycles);
}

/** For each matrix pipe that a record keeps idle, the pieces that are charged to it. */
function chargesOf({ run, wave, row }) {
  const isOwn = ({ record }) => record?.wave === wave && record.row === row;
  return run.lanes
    .filter((lane) => lane.idle)
    .map((lane) => ({ lane, pieces: idlePieces(lane, idleAt(wave, row), doneAt(wave, row)).filter(isOwn) }))
    .filter(({ pieces }) => pieces.length);
}

/** The row of the instruction that a wave issues, or waits to issue, at `time`. Past its end, its length. */
const rowAt = (wave, time) => Math.floor(countUpTo(wave.times, time) / 3);

function recordAt(lane, time) {
  const wave = lane.waves.find((wave) => wave.begin <= time && rowAt(wave, time) < wave.code.length);
  return wave ? { run: lane.run, wave, row: rowAt(wave, time) } : null;
}

/** The execution of instruction `code` that issues nearest to `time`. */
function nearestExecution(run, code, time) {
  let nearest = null;
  let least = Infinity;
  for (const wave of run.waves) {
    for (let row = wave.code.indexOf(code); row >= 0; row = wave.code.indexOf(code, row + 1)) {
      const distance = Math.abs(issueAt(wave, row) - time);
      if (distance < least) [nearest, least] = [{ run, wave, row }, distance];
    }
  }
  return nearest;
}

/** The same execution in the other run of a replay, whose waves take the same paths. */
function counterparts({ run, wave, row }, runs) {
  return runs.filter((other) => other !== run).map((other) => recordOf(other, [run.waves.indexOf(wave), row]));
}

/** The [access, wait] pairs of rows that a record is one end of. */
function linksOf({ wave, row }) {
  const links = [];
  for (let access = 0; access < row; access++) {
    if (access + wave.toWait[access] === row) links.push([access, row]);
  }
  if (wave.toWait[row]) links.push([row, row + wave.toWait[row]]);
  return links;
}

/** The records that meet at this barrier, in order of arrival. Barriers pair off by count, whatever their line. */
function meetingOf({ run, wave, row }) {
  const round = countUpTo(wave.barriers, row) - 1;
  if (wave.barriers[round] !== row) return [];
  return run.waves
    .filter((other) => other.group === wave.group && other.lane && round < other.barriers.length)
    .map((other) => ({ run, wave: other, row: other.barriers[round] }))
    .sort((a, b) => readyAt(a.wave, a.row) - readyAt(b.wave, b.row));
}
