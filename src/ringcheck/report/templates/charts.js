// Draws each figure[data-chart] once its panel is open. x is log2 of the size.
"use strict";
{
  const COLOURS = ["#1f77d4", "#e8820c", "#1a9e6b", "#b455c7", "#0fa3b1", "#d6497a", "#8c6d31", "#7a8b1e"];
  const DASHES = { solid: [], dotted: [2, 3], dashed: [6, 3] };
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

  const ascending = (sizes) => [...new Set(sizes)].map(Number).sort((a, b) => a - b);

  // Returns a function that fades the line, or restores it.
  function drawLine(plot, line, { colour, stroke }) {
    const sizes = ascending(Object.keys(line.points)), x = sizes.map(Math.log2);
    const [low, middle, high] = [0, 1, 2].map((at) => sizes.map((size) => line.points[size][at]));
    const parts = [plot.line(x, middle, colour, DASHES[stroke]), plot.dots(x, middle, colour)];
    if (low.some((value, at) => value < high[at])) parts.push(plot.band(x, low, high, colour));
    return (fade) => parts.forEach((part) => part(fade));
  }

  function draw(figure) {
    const chart = JSON.parse(figure.dataset.chart);
    const sizes = ascending(chart.lines.flatMap((line) => Object.keys(line.points))), places = sizes.map(Math.log2);
    const text = chart.kind === "change" ? changeText : figureText;
    let next = 0, plot, faders;
    const pens = chart.lines.map((line) => (line.reference ? { colour: Plot.GREY, stroke: "dashed" } : pen(next++)));

    const entries = chart.lines.map((line, index) => element("span", {
      onmouseenter: () => faders.forEach((fade, other) => fade(other !== index)),
      onmouseleave: () => faders.forEach((fade) => fade(false)),
    }, element("i", { style: `border-top: 3px ${pens[index].stroke} ${pens[index].colour}` }), line.name,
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
      for (const x of chart.marked.filter(Boolean).map(Math.log2)) plot.column(x - 0.5, x + 0.5, MARK);
      if (chart.kind === "change") plot.rule("width", 0, Plot.GREY);
      faders = chart.lines.map((line, index) => drawLine(plot, line, pens[index]));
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
