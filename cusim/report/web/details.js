// Says in words what lies under the pointer. Names from users' files only ever become text nodes.

const MOST_NAMED = 16;

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

const percent = (share) => `${Math.round(100 * share)}%`;

/** A record with all that it is linked to. */
const withRelations = (record) => record && { ...record, links: linksOf(record), meeting: meetingOf(record) };

function recordLines(record, states) {
  const { run, wave, row } = record;
  const { text, line, source } = run.listing;
  const code = wave.code[row];
  const lines = [text[code], [`line ${line[code]}`, source[code]].filter(Boolean).join(" · ")];
  lines.push(`${wave.label} on ${wave.lane.group}, issued at cycle ${formatted(issueAt(wave, row))}`);
  const waits = new Map();
  for (const [state, cycles] of [
    [wave.gap[row], readyAt(wave, row) - idleAt(wave, row)],
    [wave.stall[row], issueAt(wave, row) - readyAt(wave, row)],
  ]) {
    if (cycles > 0) waits.set(state, (waits.get(state) ?? 0) + cycles);
  }
  for (const [state, cycles] of waits) lines.push(`${formatted(cycles)} cycles ${states[state]}`);
  if (!waits.size) lines.push("It did not wait.");
  if (!run.measured && wave.latency[row] > doneAt(wave, row) - issueAt(wave, row)) {
    lines.push(`It completes ${formatted(wave.latency[row])} cycles after it issues.`);
  }
  return [...lines, ...linkLines(record), ...meetingLines(record)];
}

function linkLines({ run, wave, row, links }) {
  const named = (other) => `${shortened(run.listing.text[wave.code[other]], 60)} (line ${run.listing.line[wave.code[other]]})`;
  const apart = ([access, wait]) => formatted(issueAt(wave, wait) - issueAt(wave, access));
  const covered = links.filter(([, wait]) => wait === row);
  const lines = links.filter(([access]) => access === row).map((link) => `Awaited by ${named(link[1])}, ${apart(link)} cycles later`);
  if (covered.length) {
    const which = covered.length > 1 ? `${covered.length} accesses, the last being ` : "";
    lines.push(`Waits for ${which}${named(covered.at(-1)[0])}, issued ${apart(covered.at(-1))} cycles earlier`);
  }
  return lines;
}

function meetingLines({ meeting }) {
  if (!meeting.length) return [];
  const first = readyAt(meeting[0].wave, meeting[0].row);
  const arrivals = meeting.map(({ run, wave, row }) => {
    return `· ${wave.label} at line ${run.listing.line[wave.code[row]]}, +${formatted(readyAt(wave, row) - first)}`;
  });
  return [`${meeting.length} waves meet here, in order of arrival:`, ...arrivals.slice(-MOST_NAMED)];
}

function unitLines(lane, span) {
  const [start, end] = [Math.max(0, lane.run.left), Math.min(lane.run.length, lane.run.left + span)];
  return end > start ? [`${lane.group}: ${lane.label}`, `busy for ${percent(busyShare([lane], start, end))} of the cycles on screen`] : [];
}

function measureLine({ run, from, to }) {
  const [start, end] = [Math.min(from, to), Math.max(from, to)];
  const pipes = run.lanes.filter((lane) => lane.kind === "matrix");
  const parts = [`${formatted(end - start)} cycles, from ${formatted(start)} to ${formatted(end)}`];
  if (pipes.length && end > start) parts.push(`matrix pipes ${percent(busyShare(pipes, start, end))} busy`);
  for (const cut of run.cuts.filter(({ time }) => start < time && time < end)) {
    parts.push(`not counting ${formatted(cut.cycles)} cycles left out`);
  }
  return parts.join(" · ");
}

/** Show `lines` beside the pointer and inside the window, or hide the tip if there are none. */
function showTip(lines, x = 0, y = 0) {
  const tip = document.getElementById("tip");
  tip.hidden = !lines.length;
  if (tip.hidden) return;
  tip.replaceChildren(...lines.map((line) => element("div", line)));
  Object.assign(tip.style, { left: "0", top: "0" });
  const { width, height } = tip.getBoundingClientRect();
  const top = y + 22 + height < innerHeight ? y + 22 : Math.max(0, y - height - 22);
  Object.assign(tip.style, { left: `${Math.max(0, Math.min(x + 18, innerWidth - width - 4))}px`, top: `${top}px` });
}

function fillLegend(activities) {
  const keys = activities.map(({ name, colour, thickness }) => {
    const [key, swatch] = [element("span", name), element("i")];
    Object.assign(swatch.style, { background: colour, height: `${Math.round(13 * thickness)}px` });
    key.prepend(swatch);
    return key;
  });
  document.getElementById("legend").replaceChildren(...keys);
}
