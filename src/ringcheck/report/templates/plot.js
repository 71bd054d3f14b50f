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
  static #DIGIT_WIDTH = 7;
  static #MARGINS = { min_border_left: 44, min_border_right: 18, min_border_top: 8 };

  #box; #plot; #axes; #view; #observer; #point; #clicked;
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

  // Each of `line`, `dots` and `band` returns a function that fades what it drew, or restores it.
  line(x, y, colour, dash = []) {
    const glyph = new Bokeh.Line({ line_color: colour, line_width: 1.8, line_dash: dash });
    return this.#add(glyph, { x, y }, (share) => ({ line_alpha: share }));
  }

  dots(x, y, colour, size = 4.5) {
    const glyph = new Bokeh.Scatter({ size, fill_color: colour, line_color: null });
    return this.#add(glyph, { x, y }, (share) => ({ fill_alpha: share }));
  }

  band(x, y1, y2, colour) {
    const glyph = new Bokeh.VArea({ fill_color: colour, fill_alpha: 0.16 });
    return this.#add(glyph, { x, y1, y2 }, (share) => ({ fill_alpha: 0.16 * share }));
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

  #add(glyph, data, faded) {
    glyph.setv(Object.fromEntries(Object.keys(data).map((field) => [field, { field }])));
    this.#plot.add_glyph(glyph, new Bokeh.ColumnDataSource({ data }));
    return (fade) => glyph.setv(faded(fade ? 0.15 : 1));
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
