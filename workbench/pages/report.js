"use strict";

const points = JSON.parse(document.getElementById("points").textContent);
const chooser = document.getElementById("history");
const charts = [...document.querySelectorAll(".chart")];

// Past this many points, a chart draws one for each small cell of its area, and more as it is zoomed.
const MAX_POINTS = 1000;
const CELL_PIXELS = 7;

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
// Plotly reads some HTML in labels.
const asText = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const short = (value) => Number(value.toPrecision(7));

/** The range that shows the correct programs, and the others as far as they don't flatten it. */
function rangeOf(values, chosen, isScore) {
  const known = chosen.filter((i) => values[i] !== null);
  const correct = known.filter((i) => points.correct[i]);
  const main = (correct.length ? correct : known).map((i) => values[i]).sort((a, b) => a - b);
  if (!main.length) return [0, 1];
  // An evaluator's own penalties may be common among scores.
  const tail = Math.floor(main.length * (isScore ? 0.25 : 0.02));
  const core = [main[tail], main.at(-1 - tail)];
  const reach = 20 * Math.max(...core.map(Math.abs)) || Infinity;
  const near = main.filter((value) => value >= core[0] - reach && (isScore || value <= core[1] + reach));
  let [low, high] = [near[0], near.at(-1)];
  const room = low === high ? 100 * (Math.abs(low) || Infinity) : 1.5 * (high - low);
  for (const value of known.map((i) => values[i]).filter((value) => value >= low - room && value <= high + room)) {
    [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return padded(low, high);
}

function padded(low, high) {
  const margin = (high - low) * 0.06 || Math.abs(low) * 0.1 || 1;
  return [low - margin, high + margin];
}

/** Where a value is drawn: at its place, or just inside the edge that it lies beyond. */
function placed(value, [low, high]) {
  const inset = (high - low) * 0.025;
  return value === null || value < low ? low + inset : value > high ? high - inset : value;
}

function markers(plot, chosen, view) {
  const at = (i) => [placed(plot.x[i], plot.ranges[0]), placed(plot.y[i], plot.ranges[1])];
  const inView = chosen.filter((i) => at(i).every((value, axis) => value >= view[axis][0] && value <= view[axis][1]));
  const share = (value, [low, high]) => (value - low) / (high - low);
  const cell = (i) => at(i).map((value, axis) => Math.floor(share(value, view[axis]) * plot.cells[axis]));
  return [1, 0].map((correct) => {
    let shown = inView.filter((i) => points.correct[i] === correct);
    if (inView.length > MAX_POINTS) {
      // Taken in order, each cell's point would lie at its edge, and the chart would show stripes.
      shown.sort((a, b) => ((a * 7919) % 1009) - ((b * 7919) % 1009));
      shown = [...new Map(shown.map((i) => [String(cell(i)), i])).values()];
    }
    return {
      type: "scatter",
      mode: "markers",
      name: correct ? "correct" : "incorrect",
      x: shown.map((i) => at(i)[0]),
      y: shown.map((i) => at(i)[1]),
      text: shown.map((i) => describe(plot, i)),
      hoverinfo: "text",
      marker: {
        color: colour(correct ? "accent" : "bad"),
        opacity: 0.7,
        size: inView.length > MAX_POINTS ? 5 : 7,
        symbol: shown.map((i) => symbol(plot, i, at(i))),
      },
    };
  });
}

function symbol(plot, i, [x, y]) {
  if (y !== plot.y[i]) return plot.y[i] !== null && plot.y[i] > y ? "triangle-up" : "triangle-down";
  if (x !== plot.x[i]) return plot.x[i] !== null && plot.x[i] > x ? "triangle-right" : "triangle-left";
  return points.correct[i] ? "circle" : "x";
}

function describe(plot, i) {
  const lines = [
    points.id[i].slice(0, 60),
    `${points.timeName} ${points.time[i]}`,
    points.score[i] === null ? "a penalty" : `score ${short(points.score[i])}`,
    plot.y !== points.score && `value ${short(plot.y[i])}`,
    points.failure[i],
    points.histories.length > 1 && points.histories[points.history[i]],
  ];
  return lines.filter(Boolean).map(asText).join("<br>");
}

/** The best correct score so far, a line for each history. */
function bestSoFar(chosen) {
  const lines = new Map();
  for (const i of [...chosen].sort((a, b) => points.time[a] - points.time[b])) {
    if (!lines.has(points.history[i])) lines.set(points.history[i], { x: [], y: [] });
    const line = lines.get(points.history[i]);
    line.end = points.time[i];
    if (points.correct[i] && !(points.score[i] <= line.y.at(-1))) {
      line.x.push(points.time[i]);
      line.y.push(points.score[i]);
    }
  }
  const drawn = [...lines.values()].filter((line) => line.x.length);
  return {
    type: "scatter",
    mode: "lines",
    name: "best so far",
    x: drawn.flatMap((line) => [...line.x, line.end, null]),
    y: drawn.flatMap((line) => [...line.y, line.y.at(-1), null]),
    line: { shape: "hv", color: colour("good"), width: 2 },
    hoverinfo: "skip",
  };
}

function draw(chart) {
  const isScore = chart.id === "score";
  const byScore = chart.dataset.against === "score";
  const x = byScore ? points.score : points.time;
  const y = isScore ? points.score : points.metrics[chart.dataset.metric];
  const inRun = [...x.keys()].filter((i) => chooser.value === "" || points.history[i] === Number(chooser.value));
  const chosen = inRun.filter((i) => isScore || y[i] !== null);
  const times = inRun.map((i) => points.time[i]).sort((a, b) => a - b);
  const ranges = [byScore ? rangeOf(x, chosen, true) : padded(times[0], times.at(-1)), rangeOf(y, chosen, isScore)];
  const plot = { x, y, ranges, cells: [chart.clientWidth / CELL_PIXELS, chart.clientHeight / CELL_PIXELS] };
  const axis = (title, range) => ({
    title: { text: asText(title), standoff: 6 },
    range: [...range],
    gridcolor: colour("line"),
    zeroline: false,
    automargin: true,
    tickformat: ",.9~g",
  });
  const show = (view) =>
    Plotly.react(
      chart,
      [...markers(plot, chosen, view), ...(isScore ? [bestSoFar(chosen)] : [])],
      {
        xaxis: axis(byScore ? points.scoreName : points.timeName, view[0]),
        yaxis: axis(isScore ? points.scoreName : "", view[1]),
        font: { family: "system-ui, sans-serif", size: 12, color: colour("muted") },
        paper_bgcolor: "rgba(0,0,0,0)",
        plot_bgcolor: "rgba(0,0,0,0)",
        margin: { l: 52, r: 12, t: isScore ? 28 : 12, b: 40 },
        showlegend: isScore,
        legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
        hovermode: "closest",
      },
      { responsive: true, displayModeBar: false, doubleClick: false, showTips: false },
    );
  show(ranges);
  chart.removeAllListeners("plotly_relayout");
  chart.removeAllListeners("plotly_doubleclick");
  chart.on("plotly_relayout", () => show([chart.layout.xaxis.range, chart.layout.yaxis.range]));
  chart.on("plotly_doubleclick", () => show(ranges));
}

// One chart at a time, so that the page answers while the rest are drawn.
let timer;
function drawFrom(index) {
  clearTimeout(timer);
  document.body.ariaBusy = String(index < charts.length);
  if (index === charts.length) return;
  draw(charts[index]);
  timer = setTimeout(drawFrom, 0, index + 1);
}

chooser.addEventListener("change", () => drawFrom(0));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawFrom(0));
drawFrom(0);
