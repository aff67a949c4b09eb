// The code beside the lanes. All its text is in the document, so that the browser can find and copy it. The figures
// and marks behind the text exist only for the rows on screen.

const ROW = 16;
const BLOCK_ROWS = 256; // the browser lays out only the blocks that are on screen
const SOURCE_LETTERS = 15;

/** The rows of a run's listing: each instruction, after its labels and after the heading of the hot loop. */
function rowsOf({ listing, hot }) {
  return listing.text.flatMap((text, code) => {
    const labels = (listing.labels[code] ?? []).map((label) => `${label}:`);
    if (code === hot.first) labels.unshift("; hot loop");
    const headings = labels.map((label) => ({ code, text: label, source: "", label: true }));
    return [...headings, { code, text: ` ${text}`, source: listing.source[code] }];
  });
}

/** One line of at most `letters`. A file's name loses its start, so that the line number after it stays. */
function sourceText(source, letters) {
  const text = source.replace(/\s/g, " ");
  return text.length > letters && /:\d+$/.test(text) ? `…${text.slice(1 - letters)}` : text;
}

class Listing {
  /** `onPick` and `onHover` get an index into the code and the event. `onHover` gets -1 when the pointer leaves. */
  constructor(data, onPick, onHover) {
    Object.assign(this, { data, scroller: byId("listing"), selected: -1, hovered: -1, matches: [], current: -1 });
    this.scroller.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(this.scroller);
    const sheet = byId("sheet");
    const codeAt = (event) => this.rows[Math.floor((event.clientY - sheet.getBoundingClientRect().top) / ROW)]?.code ?? -1;
    sheet.addEventListener("mousedown", (event) => event.shiftKey && event.preventDefault()); // a click with Shift selects no text
    sheet.addEventListener("click", (event) => getSelection().isCollapsed && codeAt(event) >= 0 && onPick(codeAt(event), event));
    sheet.onpointermove = (event) => onHover(codeAt(event), event);
    sheet.onpointerleave = (event) => onHover(-1, event);
    byId("search").oninput = () => this.search();
    onEnter(byId("search"), (event) => this.nextMatch(event.shiftKey ? -1 : 1));
    onEnter(byId("go-to"), (event) => this.goTo(event.target.value.trim()));
  }

  /** Show a run's code with a table of its losses. Runs of the same code have their cycles side by side. */
  open(run, losses) {
    const sameCode = run.listing === this.run?.listing;
    Object.assign(this, { run, losses, most: largest(Object.values(losses.causes).map(total)) });
    this.shown = this.data.runs.filter((other) => other.listing === run.listing);
    const titles = this.shown.map((other) => (this.shown.length < 2 ? "cycles" : other.measured ? "meas." : "sim."));
    const heading = this.cells("line", losses.column, element("span", "", "bar"), titles);
    heading[2].title = losses.title;
    for (const cell of heading.slice(4)) cell.title = "Mean cycles for one execution, stalls included";
    byId("columns").replaceChildren(...heading, element("span", "source", "source"), element("span", " instruction"));
    byId("hot-loop").disabled = !run.hot.size;
    if (!sameCode) {
      this.selected = this.hovered = -1;
      this.write();
      this.showHotLoop();
      this.search();
    }
    this.draw(true);
  }

  write() {
    const { listing } = this.run;
    this.rows = rowsOf(this.run);
    this.rowOfCode = [];
    this.rows.forEach(({ code }, row) => (this.rowOfCode[code] = row));
    const longest = (texts) => largest(texts.map((text) => text.length));
    const [line, source] = [Math.max(4, `${largest(listing.line)}`.length), Math.min(longest(listing.source), SOURCE_LETTERS)];
    const widths = {
      line: `${line}ch`,
      figures: `calc(11px + ${line + 6.5 * (1 + this.shown.length) + 6}ch)`,
      source: source ? `${Math.max(source, 6) + 1}ch` : "0px",
      text: `${longest(this.rows.map(({ text }) => text)) + 1}ch`,
    };
    for (const [name, width] of Object.entries(widths)) this.scroller.style.setProperty(`--${name}`, width);
    const blocks = Array.from({ length: Math.ceil(this.rows.length / BLOCK_ROWS) }, (_, number) => {
      const [block, rows] = [element("div"), this.rows.slice(number * BLOCK_ROWS, (number + 1) * BLOCK_ROWS)];
      block.style.height = `${rows.length * ROW}px`;
      block.append(element("pre", rows.map((row) => sourceText(row.source, source)).join("\n"), "source"));
      block.append(element("pre", rows.map((row) => row.text).join("\n")));
      return block;
    });
    byId("text").replaceChildren(...blocks);
  }

  showHotLoop() {
    this.scroller.scrollTop = ROW * this.rows.findIndex(({ code }) => code === this.run.hot.first);
  }

  /** Mark the rows that hold the words in the search box, and go to the first from the top of the screen on. */
  search() {
    const plain = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();
    const words = plain(byId("search").value);
    const holds = ({ text, source }) => plain(text).includes(words) || plain(source).includes(words);
    this.matches = words ? this.rows.flatMap((row, number) => (holds(row) ? [number] : [])) : [];
    this.current = Math.ceil(this.scroller.scrollTop / ROW) - 1;
    this.nextMatch(1);
  }

  nextMatch(direction) {
    const { matches } = this;
    const before = countUpTo(matches, direction > 0 ? this.current : this.current - 1);
    const number = (before - (direction < 0) + matches.length) % matches.length;
    const missing = byId("search").value.trim() ? "Not found" : "";
    this.show(matches[number] ?? -1, matches.length ? `${formatted(number + 1)} of ${formatted(matches.length)}` : missing);
  }

  /** Go to a line's instruction, in the hot loop if it has one there, or else to the next line that has any. */
  goTo(text) {
    const { listing, hot } = this.run;
    const wanted = /^\d[\d,]*$/.test(text) ? Number(text.replaceAll(",", "")) : NaN;
    const line = listing.line.reduce((next, each) => (each >= wanted ? Math.min(next, each) : next), Infinity);
    const inLoop = listing.line.findIndex((each, code) => each === line && hot.has(code));
    const row = this.rowOfCode[inLoop >= 0 ? inLoop : listing.line.indexOf(line)];
    if (row === undefined) this.show(-1, Number.isNaN(wanted) ? "Give a line number" : `The last line is ${largest(listing.line)}`);
    else this.show(row, line === wanted ? "" : `The next code is on line ${line}`);
  }

  show(row, words) {
    this.current = row;
    Object.assign(byId("found"), { textContent: words, className: row < 0 ? "missing" : "" });
    if (row >= 0) this.reveal(row);
    this.draw(true);
  }

  reveal(row) {
    const { scrollTop, clientHeight } = this.scroller;
    if (row * ROW < scrollTop || (row + 2) * ROW > scrollTop + clientHeight) this.scroller.scrollTop = row * ROW - clientHeight / 3;
  }

  /** Mark a record's line as "selected" or "hovered", or unmark with null. Only a selected line is scrolled to. */
  mark(how, record) {
    this.markCode(how, record?.run.listing === this.run.listing ? record.wave.code[record.row] : -1);
  }

  markCode(how, code) {
    this[how] = code;
    if (how === "selected" && this.selected >= 0) {
      this.current = -1;
      this.reveal(this.rowOfCode[this.selected]);
    }
    this.draw();
  }

  /** What the tip says of an instruction. */
  describe(code) {
    const { run, losses } = this;
    const lines = [...instructionLines(run.listing, code), `All waves together run it ${formatted(run.hits[code])} times.`];
    const causes = losses.causes[code];
    if (causes) lines.push(`${losses.title}: ${figure(total(causes))}`, ...causeTexts(causes, losses).map((text) => `· ${text}`));
    return lines;
  }

  cells(line, lost, bar, cycles) {
    const figures = cycles.map((text) => element("span", text, "figure cycles"));
    figures.at(-1).style.marginRight = "1ch";
    return [element("span", "", "loop"), element("span", line, "line"), element("span", lost, "figure lost"), bar, ...figures];
  }

  draw(anew = false) {
    const first = Math.floor(this.scroller.scrollTop / ROW);
    const end = Math.min(first + Math.ceil(this.scroller.clientHeight / ROW), this.rows.length);
    if (anew || first !== this.first || end !== this.end) {
      Object.assign(this, { first, end });
      byId("rows").replaceChildren(...Array.from({ length: end - first }, (_, index) => this.row(first + index)));
    }
    [...byId("rows").children].forEach((row, index) => {
      for (const how of ["selected", "hovered"]) row.classList.toggle(how, this.rowOfCode[this[how]] === first + index);
    });
  }

  row(number) {
    const { code, label } = this.rows[number];
    const { listing, hits, hot } = this.run;
    const row = element("div", "", "row");
    const match = this.matches[countUpTo(this.matches, number) - 1] === number;
    const marks = { label, match, hot: hot.has(code), unused: !hits[code], current: number === this.current };
    row.classList.add(...Object.keys(marks).filter((name) => marks[name]));
    row.style.top = `${number * ROW}px`;
    if (label) {
      row.append(element("span", "", "loop"));
      return row;
    }
    const causes = this.losses.causes[code] ?? [];
    const means = this.shown.map((run) => (run.hits[code] ? briefFigure(run.cycles[code] / run.hits[code]) : ""));
    const bar = causeBar(causes, this.most, this.data);
    row.append(...this.cells(listing.line[code], causes.length ? briefFigure(total(causes)) : "", bar, means));
    row.style.borderColor = `var(--activity-${listing.activity[code]})`;
    return row;
  }
}
