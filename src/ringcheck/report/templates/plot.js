// The one file that calls BokehJS. It gets only numbers and axis labels, never users' text.
"use strict";

const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

// The library's own formatters cannot spell sizes or dates, and the page's policy forbids the `eval`
// of its CustomJSTickFormatter.
class GivenLabels extends Bokeh.BasicTickFormatter {
  labels = new Map();

  doFormat(ticks) {
    return ticks.map((tick) => this.labels.get(tick) ?? "");
  }
}

class Plot {
  static GREY = "#8b949e";
  static MAX_DOTS = 400; // more of them hide the lines, and are slow to draw
  static #DIGIT_WIDTH = 7;
  static #MARGINS = { min_border_left: 44, min_border_right: 18, min_border_top: 8 };

  #box; #plot; #axes; #view; #observer; #point; #clicked;
  #layers = [];
  #cursor = new Bokeh.Span({ dimension: "height", line_color: Plot.GREY, visible: false });
  #reset = element("button", { className: "reset", hidden: true }, "reset zoom");
  #scheme = matchMedia("(prefers-color-scheme: dark)");

  // `x` and `y` each have a `range` and a function for `ticks`; `y` may be `log`.
  constructor(box, x, y) {
    this.#box = box;
    this.#axes = [x, y].map(({ range: [start, end], ticks }) => ({
      whole: { start, end }, range: new Bokeh.Range1d({ start, end }), ticks,
      axis: new Bokeh.LinearAxis({
        ticker: new Bokeh.FixedTicker({ ticks: [] }), formatter: new GivenLabels(),
        axis_line_color: null, major_tick_line_color: null, major_tick_out: 0, major_label_standoff: 8,
        major_label_text_font: getComputedStyle(box).fontFamily, major_label_text_font_size: "11px",
      }),
    }));
    this.#plot = new Bokeh.Plot({
      ...Plot.#MARGINS,
      x_range: this.#axes[0].range, y_range: this.#axes[1].range,
      y_scale: y.log ? new Bokeh.LogScale() : new Bokeh.LinearScale(),
      sizing_mode: "stretch_both", output_backend: "svg", toolbar_location: null, title: null,
      background_fill_color: null, border_fill_color: null, outline_line_color: null,
      js_event_callbacks: {
        rangesupdate: [{ execute: () => this.#label() }],
        mousemove: [{ execute: (event) => this.#point(event.x) }],
        tap: [{ execute: (event) => this.#clicked(this.#point(event.x)) }],
      },
    });
    this.#axes.forEach(({ axis }, dimension) => {
      this.#plot.add_layout(axis, dimension ? "left" : "below");
      this.#plot.add_layout(new Bokeh.Grid({
        dimension, axis, grid_line_color: Plot.GREY, grid_line_alpha: 0.22,
      }));
    });
    this.#plot.add_layout(this.#cursor);
    // A finger that drags wants to scroll the page.
    if (!matchMedia("(pointer: coarse)").matches) this.#plot.add_tools(new Bokeh.BoxZoomTool({ dimensions: "auto" }));
    this.#reset.onclick = () => {
      for (const { range, whole } of this.#axes) range.setv(whole);
      this.#label();
    };
  }

  // `lines`, `bands` and `dots` each take a list of curves, and draw it with one glyph, since a
  // glyph for each of some hundred curves would freeze the page. A curve has `x`, `y` and a `colour`.
  lines(curves) {
    const rows = curves.map((curve) => [curve, { xs: curve.x, ys: curve.y, line_dash: curve.dash ?? [] }]);
    this.#add(new Bokeh.MultiLine({ line_width: 1.8 }), "line", 1, rows);
  }

  // From each curve's `low` to its `high`.
  bands(curves) {
    const around = (there, back) => [...there, ...[...back].reverse()];
    const rows = curves.map((curve) => [curve, { xs: around(curve.x, curve.x), ys: around(curve.low, curve.high) }]);
    this.#add(new Bokeh.Patches({ line_color: null }), "fill", 0.16, rows);
  }

  dots(curves, size = 4.5) {
    const rows = curves.flatMap((curve) => curve.x.map((x, at) => [curve, { x, y: curve.y[at] }]));
    this.#add(new Bokeh.Scatter({ size, line_color: null }), "fill", 1, rows);
  }

  // Fades all curves but that one. Without one, restores them.
  pickOut(picked) {
    for (const { source, curves, field, alpha } of this.#layers) {
      const alphas = curves.map((curve) => (picked && curve !== picked ? 0.15 * alpha : alpha));
      source.data = { ...source.data, [field]: alphas };
    }
  }

  column(left, right, colour) {
    this.#plot.add_layout(new Bokeh.BoxAnnotation({
      left, right, fill_color: colour, fill_alpha: 0.17, line_color: null, level: "underlay",
    }));
  }

  // `dimension` is "width" for a level rule, and "height" for an upright one.
  rule(dimension, location, colour) {
    this.#plot.add_layout(new Bokeh.Span({ dimension, location, line_color: colour, line_width: 1.5 }));
  }

  // Calls `pointed` with the index of the nearest of `places`, or with nothing as the pointer leaves.
  onPoint(places, pointed, clicked = () => {}) {
    let current;
    this.#clicked = clicked;
    this.#point = (x) => {
      const index = Number.isFinite(x)
        ? places.reduce((best, place, n) => (Math.abs(place - x) < Math.abs(places[best] - x) ? n : best), 0)
        : undefined;
      if (index !== current) {
        this.#cursor.setv({ location: places[index] ?? null, visible: index !== undefined });
        pointed(index);
      }
      return current = index;
    };
    this.#box.onmouseleave = () => this.#point();
  }

  show() {
    const holder = element("div", { role: "img", ariaLabel: this.#box.dataset.label });
    this.#box.replaceChildren(holder, this.#reset);
    this.#label();
    this.#view = Bokeh.Plotting.show(this.#plot, holder);
    this.#scheme.onchange = () => this.#label();
    this.#observer = new ResizeObserver(() => this.#label());
    this.#observer.observe(this.#box);
  }

  remove() {
    this.#observer.disconnect();
    this.#view.then((view) => view.remove());
  }

  // `paint` is "line" or "fill". Each row is a curve, and the glyph's values for one shape of it.
  #add(glyph, paint, alpha, rows) {
    if (!rows.length) return;
    const field = `${paint}_alpha`;
    const shapes = rows.map(([curve, values]) => ({ ...values, [`${paint}_color`]: curve.colour, [field]: alpha }));
    const byField = (value) => Object.fromEntries(Object.keys(shapes[0]).map((name) => [name, value(name)]));
    const source = new Bokeh.ColumnDataSource({ data: byField((name) => shapes.map((shape) => shape[name])) });
    glyph.setv(byField((name) => ({ field: name })));
    this.#plot.add_glyph(glyph, source);
    this.#layers.push({ source, curves: rows.map(([curve]) => curve), field, alpha });
  }

  #label() {
    const lengths = [this.#box.clientWidth - 70, this.#box.clientHeight - 30];
    if (lengths[0] <= 0) return; // its panel is closed
    const colour = getComputedStyle(this.#box).color;
    this.#axes.forEach(({ axis, range, ticks }, dimension) => {
      const { start, end } = range, pixels = lengths[dimension];
      const room = (value) => Plot.#MARGINS.min_border_right + (pixels * (end - value)) / (end - start);
      const isWhole = ([value, label]) => dimension || (label.length * Plot.#DIGIT_WIDTH) / 2 < room(value);
      const labels = new Map(ticks(start, end, pixels).filter(isWhole));
      if (String([...labels]) !== String([...axis.formatter.labels])) {
        axis.formatter.labels = labels;
        axis.ticker = new Bokeh.FixedTicker({ ticks: [...labels.keys()] });
      }
      axis.major_label_text_color = colour;
    });
    this.#reset.hidden = this.#axes.every(({ range, whole }) => range.start === whole.start && range.end === whole.end);
  }
}
