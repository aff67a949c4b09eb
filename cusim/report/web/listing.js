// The code beside the lanes, with cycles for each line. Only the rows on screen exist.

const ROW = 18;

class Listing {
  /** `onPick` and `onHover` get a run and an index into its code; `onHover` gets -1 when the pointer leaves. */
  constructor(data, onPick, onHover) {
    this.data = data;
    this.selected = this.hovered = -1;
    [this.scroller, this.rows, this.choice] = ["listing", "rows", "choice"].map((id) => document.getElementById(id));
    this.choice.append(...data.runs.map((run) => element("option", `${run.label} (${run.measured ? "measured" : "simulated"})`)));
    this.choice.hidden = data.runs.length < 2;
    this.choice.onchange = () => this.open(data.runs[this.choice.selectedIndex]);
    this.scroller.onscroll = () => this.draw();
    const codeAt = (event) => Math.floor((event.clientY - this.rows.getBoundingClientRect().top) / ROW);
    this.rows.onclick = (event) => onPick(this.run, codeAt(event));
    this.rows.onpointermove = (event) => onHover(this.run, codeAt(event));
    this.rows.onpointerleave = () => onHover(this.run, -1);
    this.open(data.runs[0]);
  }

  /** Show a run's code, from the start of its hot loop. Runs of the same code stand side by side. */
  open(run) {
    const sameCode = run.listing === this.run?.listing;
    this.run = run;
    this.choice.selectedIndex = this.data.runs.indexOf(run);
    this.shown = this.data.runs.filter((other) => other.listing === run.listing);
    this.heaviest = Math.max(1, ...this.shown.map(({ cycles }) => cycles.reduce((a, b) => Math.max(a, b), 0)));
    const titles = this.shown.map((other) => (this.shown.length < 2 ? "cycles" : other.measured ? "meas." : "sim."));
    const heading = this.cells("line", "count", titles, "instruction", "source");
    heading[1].title = "Executions by all waves";
    this.shown.forEach(({ label }, index) => {
      heading[2 + index].title = `${label}: mean cycles for one execution, stalls included. The bar is the line's total.`;
    });
    document.getElementById("columns").replaceChildren(...heading);
    this.scroller.parentElement.classList.toggle("sourceless", !run.listing.source.some(Boolean));
    this.rows.style.height = `${run.listing.text.length * ROW}px`;
    if (!sameCode) {
      this.selected = this.hovered = -1;
      const most = run.hits.reduce((a, b) => Math.max(a, b), 0);
      this.scroller.scrollTop = ROW * (run.hits.findIndex((hits) => hits >= most / 4) - 2);
    }
    this.draw();
  }

  /** Mark a record's line as "selected" or "hovered" and bring it into view, or unmark with null. */
  mark(how, record, scroll = true) {
    if (record && record.run !== this.run) {
      if (scroll) this.open(record.run);
      else if (record.run.listing !== this.run.listing) record = null;
    }
    this[how] = record ? record.wave.code[record.row] : -1;
    const { scrollTop, clientHeight } = this.scroller;
    const y = this[how] * ROW;
    if (record && scroll && (y < scrollTop || y + ROW > scrollTop + clientHeight)) this.scroller.scrollTop = y - clientHeight / 2;
    this.draw();
  }

  cells(line, count, cycles, text, source) {
    return [
      element("span", line, "number line"),
      element("span", count, "number"),
      ...cycles.map((figure) => element("span", figure, "number cycles")),
      element("span", text, "text"),
      element("span", `\u200e${source}\u200e`, "source"), // the marks keep its order, as it is cut from the left
    ];
  }

  draw() {
    const first = Math.floor(this.scroller.scrollTop / ROW);
    const end = Math.min(first + Math.ceil(this.scroller.clientHeight / ROW) + 1, this.run.listing.text.length);
    const stretch = `${this.choice.selectedIndex} ${first} ${end}`;
    if (stretch !== this.stretch) {
      this.stretch = stretch;
      this.rows.replaceChildren(...Array.from({ length: end - first }, (_, index) => this.row(first + index)));
    }
    for (const row of this.rows.children) {
      for (const how of ["selected", "hovered"]) row.classList.toggle(how, Number(row.dataset.code) === this[how]);
    }
  }

  row(code) {
    const { listing, hits } = this.run;
    const means = this.shown.map((run) => (run.hits[code] ? (run.cycles[code] / run.hits[code]).toFixed(1) : ""));
    const cells = this.cells(listing.line[code], formatted(hits[code]), means, listing.text[code], listing.source[code]);
    this.shown.forEach((run, index) => {
      const share = percent(run.cycles[code] / this.heaviest);
      cells[2 + index].style.background = `linear-gradient(to left, #8fcbf5 ${share}, transparent ${share})`;
    });
    const row = element("div", "", hits[code] ? "row" : "row unused");
    row.append(...cells);
    row.title = `${listing.text[code]}\n${listing.source[code]}`;
    row.dataset.code = code;
    Object.assign(row.style, { top: `${code * ROW}px`, borderColor: this.data.activities[listing.activity[code]].colour });
    return row;
  }
}
