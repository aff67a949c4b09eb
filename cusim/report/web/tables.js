// The table below the lanes: the lines that lose the most cycles, or those at which a replay differs from its trace.

const total = (causes = []) => causes.reduce((sum, [, cycles]) => sum + cycles, 0);
const causeTexts = (causes, table) => causes.filter(([, cycles]) => cycles >= 0.05).map(([cause, cycles]) => `${table.causeNames[cause]} (${figure(cycles)})`);

/** A bar with a part for each cause, which is full at `most` cycles. */
function causeBar(causes, most, data) {
  const bar = element("span", "", "bar");
  for (const [cause, cycles] of causes) {
    const part = bar.appendChild(element("i"));
    Object.assign(part.style, { width: `${(100 * cycles) / most}%`, background: `var(--activity-${data.causes[cause].activity})` });
  }
  return bar;
}

class Tables {
  /** `onPick` gets a record, and `onChoose` is called when another table of losses is chosen. */
  constructor(data, onPick, onChoose) {
    Object.assign(this, { data, onPick, choice: byId("table-choice"), scope: 0 });
    this.choice.onchange = () => {
      this.scope = Math.max(0, this.run.tables.indexOf(this.tables[this.choice.selectedIndex]));
      this.draw();
      onChoose();
    };
  }

  /** The run's losses in one iteration or in the whole run, whichever was chosen last. */
  get losses() {
    return this.run.tables[this.scope] ?? this.run.tables[0];
  }

  open(run) {
    const { difference } = this.data;
    const chosen = this.tables?.[this.choice.selectedIndex] ?? difference;
    this.run = run;
    this.tables = [...(difference ? [difference] : []), ...run.tables];
    this.choice.replaceChildren(...this.tables.map(({ title }) => element("option", title)));
    if (difference && chosen === difference && byId("table").rows.length) return; // it is the same for both runs
    this.choice.selectedIndex = this.tables.indexOf(difference && chosen === difference ? difference : this.losses);
    this.draw();
  }

  draw() {
    const table = this.tables[this.choice.selectedIndex];
    const [titles, cellsOf] = table === this.data.difference ? this.differenceColumns() : this.lossColumns(table);
    const classes = ["number", "code wide", ...titles.slice(2).map((title) => (title === "why" ? "why wide" : "number"))];
    const row = (tag, cells) => {
      const made = element("tr");
      cells.forEach((cell, index) => made.appendChild(element(tag, "", classes[index])).append(cell));
      return made;
    };
    const [head, body] = [element("thead"), element("tbody")];
    head.append(row("th", titles));
    for (const line of table.lines) {
      const code = line.source ? `${line.text}  [${line.source}]` : line.text;
      const made = body.appendChild(row("td", [line.line, code, ...cellsOf(line)]));
      const pick = () => {
        this.onPick(recordOf(this.data.runs[line.run] ?? this.run, line.worst));
        made.classList.add("selected");
      };
      Object.assign(made, { tabIndex: 0, onclick: pick });
      onEnter(made, pick);
      made.title = [code, ...causeTexts(line.causes ?? [], table)].join("\n");
    }
    if (!table.lines.length) body.append(row("td", ["", "No line has any."]));
    byId("table").replaceChildren(head, body);
    byId("table-scroller").scrollTop = 0;
  }

  unmark() {
    byId("table").querySelector(".selected")?.classList.remove("selected");
  }

  lossColumns(table) {
    const most = total(table.lines[0]?.causes);
    const cellsOf = ({ causes, share }) => {
      return [figure(total(causes)), share, causeBar(causes, most, this.data), causeTexts(causes, table).join(", ")];
    };
    return [["line", "code", "cycles", "share", "", "why"], cellsOf];
  }

  differenceColumns() {
    const cellsOf = ({ cycles: [traced, predicted] }) => {
      return [figure(traced), figure(predicted), (predicted > traced ? "+" : "−") + figure(Math.abs(predicted - traced))];
    };
    return [["line", "code", this.data.runs[0].measured ? "measured" : "traced", "predicted", "difference"], cellsOf];
  }
}
