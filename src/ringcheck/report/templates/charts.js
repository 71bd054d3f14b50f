// Draws each figure[data-chart] once its panel is open. x is log2 of the size.
"use strict";
{
  const COLOURS = ["#1f77d4", "#e8820c", "#1a9e6b", "#b455c7", "#0fa3b1", "#d6497a", "#8c6d31", "#7a8b1e"];
  const DASHES = { solid: [], dotted: [2, 3], dashed: [6, 3] };
  const REFERENCE = { colour: Plot.GREY, stroke: "dashed" };
  const MARK = "#e5484d";

  const changeText = (value) => `${value > 0 ? "+" : ""}${figureText(value)}%`;

  // Past the palette, hues go round by the golden angle. The eye cannot tell so many apart, so
  // the strokes differ too.
  function pen(index) {
    const round = Math.floor(index / COLOURS.length);
    const colour = COLOURS[index] ?? `hsl(${Math.round(index * 137.5) % 360}, 65%, ${round % 2 ? 58 : 44}%)`;
    return { colour, stroke: Object.keys(DASHES)[round % 3] };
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

  const ascending = (sizes) => [...new Set(sizes.map(Number))].sort((a, b) => a - b);

  function curveOf(line, { colour, stroke }) {
    const sizes = ascending(Object.keys(line.points));
    const [low, y, high] = [0, 1, 2].map((at) => sizes.map((size) => line.points[size][at]));
    return { x: sizes.map(Math.log2), y, low, high, colour, stroke, dash: DASHES[stroke] };
  }

  function drawCurves(plot, curves) {
    const isCrowded = curves.flatMap(({ x }) => x).length > Plot.MAX_DOTS;
    plot.bands(curves.filter(({ low, high }) => low.some((value, at) => value < high[at])));
    plot.lines(curves);
    plot.dots(curves.filter(({ x }) => !isCrowded || x.length === 1));
  }

  // A mark ends halfway to the next size, so that it covers no size but its own.
  function markAround(places, at) {
    const x = places[at], reach = (next) => Math.min(Math.abs((next ?? Infinity) - x) / 2, 0.5);
    return [x - reach(places[at - 1]), x + reach(places[at + 1])];
  }

  function draw(figure) {
    const chart = JSON.parse(figure.dataset.chart);
    const marked = chart.marked.filter(Boolean);
    const sizes = ascending([...marked, ...chart.lines.flatMap((line) => Object.keys(line.points))]);
    const places = sizes.map(Math.log2);
    const text = chart.kind === "change" ? changeText : figureText;
    let next = 0, plot;
    const curves = chart.lines.map((line) => curveOf(line, line.reference ? REFERENCE : pen(next++)));

    const entries = chart.lines.map((line, index) => element("span", {
      onmouseenter: () => plot.pickOut(curves[index]),
      onmouseleave: () => plot.pickOut(),
    }, element("i", { style: `border-top: 3px ${curves[index].stroke} ${curves[index].colour}` }), line.name,
    element("b"), element("small")));
    const at = element("span", { className: "dim" });
    const caption = element("figcaption", {}, chart.title, at);
    const box = element("div", { className: "plot" });
    box.dataset.label = `${chart.title}, by size`;
    figure.append(caption, box, element("div", { className: "legend" }, ...entries));

    function showFigures(size) {
      at.textContent = size ? `at ${sizeText(size)}` : "";
      chart.lines.forEach((line, index) => {
        const [low, middle, high] = line.points[size] ?? [];
        const [, value, range] = entries[index].children;
        value.textContent = middle === undefined ? "" : ` ${text(middle)}`;
        range.textContent = low < high ? ` (${text(low)} to ${text(high)})` : "";
      });
    }

    function show(log) {
      plot?.remove();
      plot = new Plot(box,
        { range: [places[0] - 0.5, places.at(-1) + 0.5], ticks: sizeTicks },
        { range: valueRange(chart, log), log, ticks: log ? logTicks : (...axis) => linearTicks(...axis, text) });
      for (const size of marked) plot.column(...markAround(places, sizes.indexOf(size)), MARK);
      if (chart.kind === "change") plot.rule("width", 0, Plot.GREY);
      drawCurves(plot, curves);
      plot.onPoint(places, (index) => showFigures(sizes[index]));
      plot.show();
    }

    show(chart.kind !== "change");
    if (chart.kind === "bandwidth") {
      const button = element("button", { ariaPressed: "false" }, "linear");
      button.onclick = () => {
        button.ariaPressed = String(button.ariaPressed !== "true");
        show(button.ariaPressed !== "true");
      };
      caption.append(button);
    }
  }

  // One at a time, so that the top of the page does not wait for the charts further down.
  let turn = Promise.resolve();
  for (const panel of document.querySelectorAll("details.card")) {
    panel.ontoggle = () => {
      for (const figure of panel.open ? panel.querySelectorAll("[data-chart]") : []) {
        turn = turn.then(() => new Promise((done) => setTimeout(done)))
          .then(() => figure.firstChild ?? draw(figure)).catch(reportError);
      }
    };
    panel.ontoggle();
  }
}
