// Unpacks what page.py wrote, and answers questions about it. A record is {run, wave, row}: one executed instruction.

async function loadData() {
  const data = JSON.parse(document.getElementById("data").textContent);
  const packed = Uint8Array.from(atob(document.getElementById("arrays").textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const all = new Int32Array(await new Response(stream).arrayBuffer());
  const column = ([offset, length]) => all.subarray(offset, offset + length);
  const times = (place) => {
    let time = 0;
    return Float64Array.from(column(place), (step) => (time += step));
  };
  for (const run of data.runs) {
    run.listing = data.listings[run.listing];
    run.marks = times(run.marks);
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

/** The share of the cycles from `start` to `end` in which these unit lanes are busy. */
function busyShare(lanes, start, end) {
  const covered = lanes.map(({ layers: [layer] }) => coveredBefore(layer, end) - coveredBefore(layer, start));
  return covered.reduce((sum, cycles) => sum + cycles, 0) / (lanes.length * (end - start));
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
