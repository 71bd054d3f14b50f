// Draws each figure[data-chart] with dygraphs, once its panel is open. x is log2 of the size.
"use strict";
{
  const COLOURS = ["#1f77d4", "#e8820c", "#1a9e6b", "#b455c7", "#0fa3b1", "#d6497a", "#8c6d31", "#7a8b1e"];
  const REFERENCE = "#8b949e", MARK = "#e5484d33", GRID = "rgba(128,128,128,0.25)";

  const element = (tag, properties, ...children) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  };

  const figureText = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });
  const changeText = (value) => `${value > 0 ? "+" : ""}${figureText(value)}%`;

  function sizeText(size) {
    const power = Math.min(Math.floor(Math.log2(size) / 10 + 1e-9), 4);
    return `${Number((size / 1024 ** power).toPrecision(4))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
  }

  function sizeTicks(low, high, pixels) {
    const step = [1, 2, 3, 4, 5, 10].find((step) => (pixels * step) / (high - low) >= 52) ?? 10;
    const ticks = [];
    for (let v = Math.ceil(low / step) * step; v <= high; v += step) ticks.push({ v, label: sizeText(2 ** v) });
    return ticks;
  }

  function logTicks(low, high) {
    const decades = Math.log10(high / low);
    const factors = decades > 3 ? [1] : decades > 0.9 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 6, 8];
    const ticks = [];
    for (let power = Math.floor(Math.log10(low)); power <= Math.log10(high); power++) {
      for (const v of factors.map((factor) => factor * 10 ** power)) {
        if (low <= v && v <= high) ticks.push({ v, label: figureText(v) });
      }
    }
    return ticks;
  }

  function valueRange(chart, log) {
    const points = chart.lines.flatMap((line) => Object.values(line.points));
    const least = (at) => points.reduce((a, point) => Math.min(a, point[at]), Infinity);
    const most = (at) => points.reduce((a, point) => Math.max(a, point[at]), -Infinity);
    if (chart.kind !== "change") return log ? [least(0) / 1.3, most(2) * 1.3] : [0, most(2) * 1.08];
    // An interval from few launches can be far wider than any change, and must not flatten them.
    const reach = Math.max(-least(1), most(1), 5) * 2;
    return [Math.max(Math.min(least(0), -2), -reach) * 1.1, Math.min(Math.max(most(2), 2), reach) * 1.1];
  }

  function draw(figure) {
    const chart = JSON.parse(figure.dataset.chart);
    const sizes = [...new Set(chart.lines.flatMap((line) => Object.keys(line.points)))]
      .map(Number).sort((a, b) => a - b);
    const text = chart.kind === "change" ? changeText : figureText;
    let next = 0;
    const colours = chart.lines.map((line) => (line.reference ? REFERENCE : COLOURS[next++ % COLOURS.length]));
    const caption = element("figcaption", {}, chart.title);
    const plot = element("div", { className: "plot", role: "img", ariaLabel: `${chart.title}, by size` });
    const legend = element("div", { className: "legend" });
    figure.append(caption, plot, legend);

    // Names are users' text, so they go into a legend of our own and never to the library.
    const showLegend = (size) => legend.replaceChildren(
      ...chart.lines.map((line, index) => {
        const [low, middle, high] = line.points[size] ?? [];
        const range = low < high ? ` (${text(low)} to ${text(high)})` : "";
        return element("span", {}, element("i", { style: `color: ${colours[index]}` }), line.name,
          element("b", {}, middle === undefined ? "" : ` ${text(middle)}`), range);
      }),
      element("span", { className: "dim" }, size ? `at ${sizeText(size)}` : ""));

    const scale = (log) => ({
      logscale: log,
      valueRange: valueRange(chart, log),
      axes: {
        x: { ticker: sizeTicks, axisLabelWidth: 48 },
        y: { ticker: log ? logTicks : Dygraph.numericLinearTicks, axisLabelFormatter: text, axisLabelWidth: 50 },
      },
    });

    const rows = sizes.map((size) => [Math.log2(size), ...chart.lines.map((line) => line.points[size] ?? null)]);
    const graph = new Dygraph(plot, rows, {
      ...scale(chart.kind !== "change"),
      labels: ["size", ...chart.lines.map((_, index) => `line${index}`)],
      series: Object.fromEntries(chart.lines.map(
        (line, index) => [`line${index}`, line.reference ? { strokePattern: [5, 3] } : {}])),
      colors: colours,
      dateWindow: [rows[0][0] - 0.5, rows.at(-1)[0] + 0.5],
      interactionModel: {},
      customBars: true,
      connectSeparatedPoints: true,
      drawPoints: true,
      pointSize: 2.2,
      strokeWidth: 1.8,
      showLabelsOnHighlight: false,
      axisLabelFontSize: 11,
      axisLineColor: GRID,
      gridLineColor: GRID,
      gridLineWidth: 0.35,
      rightGap: 22,
      highlightCallback: (_event, _x, _points, row) => showLegend(sizes[row]),
      unhighlightCallback: () => showLegend(),
      underlayCallback: (canvas, area, graph) => {
        canvas.fillStyle = MARK;
        for (const x of chart.marked.filter(Boolean).map(Math.log2)) {
          const left = graph.toDomXCoord(x - 0.5);
          canvas.fillRect(left, area.y, graph.toDomXCoord(x + 0.5) - left, area.h);
        }
        canvas.fillStyle = REFERENCE;
        if (chart.kind === "change") canvas.fillRect(area.x, graph.toDomYCoord(0) - 0.5, area.w, 1.5);
      },
    });
    showLegend();

    if (chart.kind === "bandwidth") {
      const button = element("button", { ariaPressed: "false" }, "linear");
      button.onclick = () => {
        button.ariaPressed = String(button.ariaPressed !== "true");
        graph.updateOptions(scale(button.ariaPressed !== "true"));
      };
      caption.append(button);
    }
    return graph;
  }

  const graphs = new Map();
  for (const panel of document.querySelectorAll("details.card")) {
    panel.ontoggle = () => {
      for (const figure of panel.open ? panel.querySelectorAll("[data-chart]") : []) {
        if (graphs.has(figure)) graphs.get(figure).resize();
        else graphs.set(figure, draw(figure));
      }
    };
    panel.ontoggle();
  }
}
