// Says in words what lies under the pointer. Names from users' files only ever become text nodes.

const MOST_NAMED = 16;

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

const onEnter = (target, action) => target.addEventListener("keydown", (event) => event.key === "Enter" && action(event));

const percent = (share) => `${Math.round(100 * share)}%`;

/** A record with all that it is linked to. */
const withRelations = (record) => record && { ...record, links: linksOf(record), meeting: meetingOf(record), charges: chargesOf(record) };

function instructionLines({ text, line, source }, code) {
  return [text[code], [`line ${line[code]}`, source[code]].filter(Boolean).join(" · ")];
}

/** What there is to say of a record or of a gap in a matrix pipe. */
const linesOf = (thing, data) => (thing.wave ? recordLines(thing, data) : gapLines(thing, data));

function recordLines(record, { states, causes }) {
  const { run, wave, row } = record;
  const lines = instructionLines(run.listing, wave.code[row]);
  lines.push(`${wave.label} on ${wave.lane.group}, issued at cycle ${formatted(cycleOf(run, issueAt(wave, row)))}`);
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
  return [...lines, ...chargeLines(record, causes), ...linkLines(record), ...meetingLines(record)];
}

function chargeLines({ charges }, causes) {
  if (!charges.length) return [];
  const sums = charges.map(({ pieces }) => summed(pieces, ({ cause }) => cause));
  const lengths = sums.map((parts) => parts.reduce((sum, { cycles }) => sum + cycles, 0));
  const worst = lengths.indexOf(Math.max(...lengths));
  const pipes = charges.length > 1 ? `${charges.length} matrix pipes idle for up to` : `the matrix pipe of ${charges[0].lane.group} idle for`;
  return [`It keeps ${pipes} ${formatted(lengths[worst])} cycles: ${sums[worst].map(({ cause }) => causes[cause].name).join(", ")}`];
}

/** A gap with its causes, the costliest first. Each has the record of the line that it is charged to the most. */
function withCauses(gap) {
  if (!gap) return null;
  const { line, source } = gap.run.listing;
  const place = ({ cause, record }) => [cause, ...[line, source].map((column) => column[record?.wave.code[record.row]])].join();
  const pieces = idlePieces(gap.lane, gap.from, gap.to);
  const places = summed(pieces, place);
  const parts = summed(pieces, ({ cause }) => cause);
  return { ...gap, parts: parts.map((part) => ({ ...part, record: places.find(({ cause }) => cause === part.cause).record })) };
}

function gapLines({ run, lane, from, to, parts }, { causes }) {
  const lines = parts.map(({ cycles, cause, record }) => {
    const what = `· ${formatted(cycles)} cycles: ${causes[cause].name}`;
    if (!record) return what;
    const { text, line, source } = run.listing;
    const code = record.wave.code[record.row];
    const named = [text[code].split(" ")[0], source[code]].filter(Boolean).join(", ");
    return `${what}, most at line ${line[code]} (${named}) in ${record.wave.label}`;
  });
  return [`The matrix pipe of ${lane.group} is idle for ${formatted(to - from)} cycles`, `from cycle ${formatted(cycleOf(run, from))}`, ...lines];
}

const skipLines = ({ cycles }) => [
  `${formatted(cycles)} cycles of the loop are not drawn`,
  "They are like the iterations beside them. --no-skip simulates and draws every iteration.",
];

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
  const [start, end] = [lane.run.left, lane.run.left + span].map((cycle) => withinRun(lane.run, cycle));
  return end > start ? [`${lane.group}: ${lane.label}`, `busy for ${percent(busyShare([lane], start, end))} of the cycles on screen`] : [];
}

function measureLine({ run, from, to }) {
  const [start, end] = [Math.min(from, to), Math.max(from, to)];
  const pipes = run.lanes.filter((lane) => lane.kind === "matrix");
  const parts = [`${formatted(end - start)} cycles, from ${formatted(start)} to ${formatted(end)}`];
  if (pipes.length && end > start) parts.push(`matrix pipes ${percent(busyShare(pipes, start, end))} busy`);
  const skipped = end - start - (timeOf(run, end) - timeOf(run, start));
  if (skipped) parts.push(`counting ${formatted(skipped)} cycles that are not drawn`);
  return parts.join(" · ");
}

function showLines(box, lines) {
  box.hidden = !lines.length;
  box.replaceChildren(...lines.map((line) => element("div", line)));
}

/** Show `lines` beside the pointer and inside the window, or hide the tip if there are none. */
function showTip(lines, x = 0, y = 0) {
  const tip = byId("tip");
  showLines(tip, lines);
  if (tip.hidden) return;
  Object.assign(tip.style, { left: "0", top: "0" });
  const { width, height } = tip.getBoundingClientRect();
  const top = y + 22 + height < innerHeight ? y + 22 : Math.max(0, y - height - 22);
  Object.assign(tip.style, { left: `${Math.max(0, Math.min(x + 18, innerWidth - width - 4))}px`, top: `${top}px` });
}

function fillLegend(activities) {
  const keys = activities.map(({ name, thickness }, number) => {
    const [key, swatch] = [element("span", name), element("i")];
    Object.assign(swatch.style, { background: `var(--activity-${number})`, height: `${Math.round(13 * thickness)}px` });
    key.prepend(swatch);
    return key;
  });
  byId("legend").replaceChildren(...keys);
}

/** Each run's name, with the sentence of its report on what limits it. */
function fillVerdicts(runs) {
  for (const run of runs) {
    byId("verdicts").appendChild(element("div")).append(element("b", `${shortened(runName(run), 80)}: `), run.verdict);
  }
}

const runName = (run) => `${run.label} (${run.measured ? "measured" : "simulated"})`;
