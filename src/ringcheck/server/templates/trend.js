// Draws a trend with dygraphs. x is a run's place in the trend, so that pauses take no room.
"use strict";
{
  const GOOD = "#1f77d4", BAD = "#e5484d", CHANGE = "#e8820c", GRID = "rgba(128,128,128,0.25)";
  const HINT = "Point at a run to name it, and click for its report. Red: did not pass. Orange line: a change.";
  const TIME = 3, BANDWIDTH = 4;

  const trend = document.getElementById("trend"), pointed = document.getElementById("pointed");
  const { points, good, changes } = JSON.parse(trend.dataset.trend);
  const figureText = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 4 }) ?? "-";

  function dateTicks(_low, _high, pixels) {
    const step = Math.ceil((points.length * 130) / pixels), ticks = [];
    for (let v = 0; v < points.length; v += step) ticks.push({ v, label: points[v][2] });
    return ticks;
  }

  // Names are users' text, so they go into a line of our own and never to the library.
  function name(index) {
    const [run, library, started, time, bandwidth] = points[index];
    const figures = `${figureText(time)} us, ${figureText(bandwidth)} GB/s`;
    pointed.textContent = [run, started, library, figures].filter(Boolean).join(" · ");
  }

  function draw(plot, column) {
    const rows = points.map((point, x) => [x, point[column], good[x] ? null : point[column]]);
    new Dygraph(plot, rows, {
      labels: ["run", "all", "bad"],
      colors: [GOOD, BAD],
      series: { bad: { strokeWidth: 0, drawPoints: true, pointSize: 3 } },
      drawPoints: points.length <= 200,
      pointSize: 2,
      strokeWidth: 1.5,
      includeZero: true,
      dateWindow: [-0.5, points.length - 0.5],
      axes: {
        x: { ticker: dateTicks, axisLabelWidth: 120, drawGrid: false },
        y: { axisLabelFormatter: figureText, axisLabelWidth: 56 },
      },
      interactionModel: {
        click: (_event, graph) => {
          const point = points[graph.getSelection()];
          if (point) location.assign(`../runs/${encodeURIComponent(point[0])}`);
        },
      },
      showLabelsOnHighlight: false,
      axisLabelFontSize: 11,
      axisLineColor: GRID,
      gridLineColor: GRID,
      highlightCallback: (_event, x) => name(x),
      unhighlightCallback: () => { pointed.textContent = HINT; },
      underlayCallback: (canvas, area, graph) => {
        canvas.fillStyle = CHANGE;
        for (const x of changes) canvas.fillRect(graph.toDomXCoord(x - 0.5), area.y, 1.5, area.h);
      },
    });
  }

  const [timePlot, bandwidthPlot] = trend.querySelectorAll(".plot");
  draw(timePlot, TIME);
  draw(bandwidthPlot, BANDWIDTH);
  pointed.textContent = HINT;
}
