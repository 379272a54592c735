// Line charts, drawn at the width that they have. A pointer, a finger or the arrow keys read their values.
const COLOURS = ["#332288", "#c2485c", "#1f8a76", "#9a7d0a"];
const HEIGHT = 190;
const MARGIN = { left: 44, right: 14, top: 18, bottom: 22 };
const GAP = 1.5; // times the usual step, past which no line joins two points
const DAY = 86400000;

function valueTicks(highest, areWhole) {
  const rough = Math.max(highest, areWhole ? 4 : 0.4) / 4;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  return Array.from({ length: Math.max(Math.ceil(highest / step), 1) + 1 }, (_, i) => +(i * step).toPrecision(6));
}

// Pairs of a day's number and its label, on whole days, months or years.
function dateTicks(first, last, most, period) {
  const label = (day, options) => new Date(day * DAY).toLocaleDateString("en-GB", { timeZone: "UTC", ...options });
  const span = last - first;
  const days = ["day", "week"].includes(period) && [1, 2, 3, 7, 14].find((step) => span / step <= most);
  const ticks = [];
  if (days) {
    for (let day = last; day >= first; day -= days) ticks.push([day, label(day, { day: "numeric", month: "short" })]);
    return ticks;
  }
  const steps = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 6000].slice(["year", "decade"].includes(period) ? 4 : 0);
  const months = steps.find((step) => span / 30.4 / step <= most) || 12000;
  const start = new Date(first * DAY);
  for (let month = Math.floor((start.getUTCFullYear() * 12 + start.getUTCMonth()) / months) * months; ; month += months) {
    const day = new Date(0).setUTCFullYear(Math.floor(month / 12), month % 12, 1) / DAY;
    if (day > last) return ticks;
    const options = months >= 12 ? { year: "numeric" } : { month: "short", year: "numeric" };
    if (day >= first) ticks.push([day, label(day, options)]);
  }
}

// The points' indices, in runs without a gap.
function runsOf(days) {
  const steps = days.slice(1).map((day, i) => day - days[i]);
  const usual = [...steps].sort((a, b) => a - b)[Math.floor((steps.length - 1) / 2)];
  const runs = [[0]];
  steps.forEach((step, i) => (step > GAP * usual ? runs.push([i + 1]) : runs.at(-1).push(i + 1)));
  return runs;
}

class Chart {
  constructor(figure) {
    this.figure = figure;
    this.spec = data.charts[figure.dataset.chart];
    this.period = this.spec.period;
    this.readout = html("output");
    this.plot = svg("svg", { height: HEIGHT, tabindex: 0, role: "img", "aria-label": figure.ariaLabel });
    const periods = Object.keys(data.periods);
    this.buttons = periods.map((period) => html("button", {}, period));
    for (const button of this.buttons) button.onclick = () => this.draw(button.textContent);
    const choice = html("span", { role: "group", "aria-label": "Period" }, ...(periods.length > 1 ? this.buttons : []));
    figure.append(html("figcaption", {}, choice), this.plot, this.readout);
    this.plot.onpointermove = this.plot.onpointerdown = (event) => this.point(event);
    this.plot.onpointerleave = (event) => event.pointerType === "mouse" && this.read(this.days.length - 1);
    this.plot.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (step) this.read(Math.min(Math.max(this.index + step, 0), this.days.length - 1));
    };
    new ResizeObserver(() => figure.clientWidth && figure.clientWidth !== this.width && this.draw(this.period)).observe(figure);
  }

  format(value) {
    return this.spec.unit ? `${value.toFixed(1)}%` : Math.round(value).toLocaleString("en");
  }

  draw(period) {
    const { lines, before, start, unit } = this.spec;
    this.period = period;
    this.days = data.periods[period].days;
    const width = (this.width = this.figure.clientWidth);
    for (const button of this.buttons) button.ariaPressed = button.textContent === period;

    const first = Math.min(this.days[0], before ? before[0] : Infinity);
    const last = Math.max(this.days.at(-1), start ?? -Infinity);
    const ticks = valueTicks(Math.max(...lines.flatMap((line) => line.values[period]), before ? before[2] : 0), !unit);
    const right = width - MARGIN.right;
    const bottom = HEIGHT - MARGIN.bottom;
    const x = (this.x = (day) => MARGIN.left + ((day - first) / (last - first || 1)) * (right - MARGIN.left));
    const y = (value) => bottom - (value / ticks.at(-1)) * (bottom - MARGIN.top);
    const text = (left, top, anchor, words) => svg("text", { x: left, y: top, "text-anchor": anchor }, words);
    const anchorAt = (left) => (left > right - 25 ? "end" : "middle");

    const parts = [];
    for (const tick of ticks) {
      parts.push(svg("line", { class: "grid", x1: MARGIN.left, x2: right, y1: y(tick), y2: y(tick) }));
      parts.push(text(MARGIN.left - 6, y(tick) + 4, "end", tick.toLocaleString("en", { notation: "compact" }) + unit));
    }
    for (const [day, label] of dateTicks(first, last, Math.floor((right - MARGIN.left) / 70), period)) {
      parts.push(svg("line", { class: "cursor", x1: x(day), x2: x(day), y1: bottom, y2: bottom + 4 }));
      parts.push(text(x(day) + (anchorAt(x(day)) === "end" ? 10 : 0), HEIGHT - 5, anchorAt(x(day)), label));
    }
    if (before) {
      const [from, to, level] = before;
      parts.push(svg("line", { class: "level", x1: x(from), x2: Math.max(x(to), x(start)), y1: y(level), y2: y(level) }));
      parts.push(svg("line", { class: "level", x1: x(start), x2: x(start), y1: MARGIN.top, y2: bottom }));
      parts.push(text(x(from) + 3, y(level) + (y(level) < bottom - 30 ? 13 : -5), "start", `${this.format(level)} before`));
    }
    lines.forEach((line, index) => {
      const colour = line.dashed ? "#1f2328" : COLOURS[index];
      const values = line.values[period];
      for (const run of runsOf(this.days)) {
        const points = run.map((i) => `${x(this.days[i])},${y(values[i])}`).join(" ");
        parts.push(svg("polyline", { class: "line", points, stroke: colour, style: line.dashed ? "stroke-width:1;stroke-dasharray:4" : "" }));
        if (!line.dashed && (run.length === 1 || values.length <= 20)) {
          parts.push(...run.map((i) => svg("circle", { cx: x(this.days[i]), cy: y(values[i]), r: 2.5, fill: colour })));
        }
      }
    });
    this.cursor = svg("line", { class: "cursor", y1: MARGIN.top, y2: bottom });
    this.plot.replaceChildren(...parts, this.cursor);
    this.read(this.days.length - 1);
  }

  point(event) {
    const left = event.clientX - this.plot.getBoundingClientRect().left;
    const distances = this.days.map((day) => Math.abs(this.x(day) - left));
    this.read(distances.indexOf(Math.min(...distances)));
  }

  read(index) {
    const { lines } = this.spec;
    this.index = index;
    for (const end of ["x1", "x2"]) this.cursor.setAttribute(end, this.x(this.days[index]));
    const name = data.periods[this.period].names[index];
    const values = lines.flatMap((line, i) => {
      const value = this.format(line.values[this.period][index]);
      const style = `color:${line.dashed ? "inherit" : COLOURS[i]}`;
      return [i ? " · " : " ", html("b", { style }, lines.length > 1 || !this.spec.unit ? `${line.name} ${value}` : value)];
    });
    this.readout.replaceChildren(`${name[0].toUpperCase()}${name.slice(1)}:`, ...values);
  }
}

for (const figure of all("[data-chart]")) new Chart(figure);
