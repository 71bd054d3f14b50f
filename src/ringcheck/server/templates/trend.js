// Draws a trend. x is a run's place in the trend, so that pauses take no room.
"use strict";
{
  const GOOD = "#1f77d4", BAD = "#e5484d", CHANGE = "#e8820c";
  const HINT = "Point at a run to name it, click for its report, and drag to zoom. "
    + "Red dot: did not pass. Red column: the newest run is slower. Orange line: a lasting change.";
  const STARTED = 2, TIME = 3, BANDWIDTH = 4;

  const trend = document.getElementById("trend"), pointed = document.getElementById("pointed");
  const { points, good, changes, slow } = JSON.parse(trend.dataset.trend);
  const places = [...points.keys()];

  function dateTicks(low, high, pixels) {
    const perRun = pixels / (high - low);
    const ticks = (room, text) => multiples(Math.ceil(room / perRun), low, high)
      .filter((x) => points[x]).map((x) => [x, text(points[x][STARTED])]);
    const days = ticks(80, (moment) => moment.slice(0, 10));
    const repeats = new Set(days.map(([, day]) => day)).size < days.length;
    return repeats ? ticks(84, (moment) => moment.slice(5)) : days;
  }

  function name(index) {
    if (index === undefined) return HINT;
    const [run, library, started, time, bandwidth] = points[index];
    const figures = `${figureText(time)} µs, ${figureText(bandwidth)} GB/s`;
    return [run, started, library, figures].filter(Boolean).join(" · ");
  }

  function draw(box, column) {
    const known = places.filter((x) => points[x][column] !== null), bad = known.filter((x) => !good[x]);
    const values = (listed) => listed.map((x) => points[x][column]);
    const plot = new Plot(box,
      { range: [-0.5, points.length - 0.5], ticks: dateTicks },
      { range: [0, Math.max(0, ...values(known)) * 1.1 || 1], ticks: linearTicks });
    for (const x of changes) plot.rule("height", x - 0.5, CHANGE);
    if (slow) plot.column(points.length - 0.5 - Math.max(1, points.length / 100), points.length - 0.5, BAD);
    const curve = { x: known, y: values(known), colour: GOOD };
    plot.lines([curve]);
    if (known.length <= Plot.MAX_DOTS) plot.dots([curve]);
    plot.dots([{ x: bad, y: values(bad), colour: BAD }], 7);
    plot.onPoint(places, (index) => { pointed.textContent = name(index); },
      (index) => points[index] && location.assign(`../runs/${encodeURIComponent(points[index][0])}`));
    plot.show();
  }

  const [timeBox, bandwidthBox] = trend.querySelectorAll(".plot");
  draw(timeBox, TIME);
  draw(bandwidthBox, BANDWIDTH);
  pointed.textContent = HINT;
}
