"""Headless Chromium, for pages on disk and on loopback."""

import os
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver

from ringcheck.report.html import render_html
from ringcheck.results.logs import Logs
from support.needs import program

DESKTOP, PHONE = 1280, 390

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,900",
)

# A plot's SVG lies in shadow roots, where selectors do not reach.
_PRELUDE = """
const inside = (node, selector) => [
  ...node.querySelectorAll(selector),
  ...[...node.querySelectorAll("*")].flatMap(
    e => (e.shadowRoot ? inside(e.shadowRoot, selector) : [])),
];
"""
_AWAIT_CHARTS = """
const drawn = () => !document.querySelector("details[open] [data-chart]:empty")
  && [...document.querySelectorAll("details[open] .plot, #trend .plot")]
    .every(plot => inside(plot, "text").length);
const frames = (count) => count ? requestAnimationFrame(() => frames(count - 1)) : arguments[0]();
const poll = () => (drawn() ? frames(3) : setTimeout(poll, 20));
poll();
"""
_LABELS = """
const plot = arguments[0].getBoundingClientRect();
return inside(arguments[0], "text:not([fill=none])").map(text => {
  const {left, right, top, bottom} = text.getBoundingClientRect();
  return {
    text: text.textContent, left, right, top, bottom, colour: text.getAttribute("fill"),
    axis: top > plot.bottom - 20 ? "x" : "y",
    whole: left >= plot.left && right <= plot.right && top >= plot.top && bottom <= plot.bottom + 1,
  };
});
"""


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium", "chromium")
    for flag in (*_FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    service = webdriver.ChromeService(program("chromedriver", "chromium-driver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


def complaints(driver):
    """Script errors, and whatever the page's own policy had to block."""
    messages = (entry["message"] for entry in driver.get_log("browser"))
    return [message for message in messages if "favicon" not in message]


class Page:
    def __init__(self, driver):
        self.driver = driver

    def show(self, result, logs=None):
        if logs is None:
            logs = Logs()
            logs.add_run(result, Path("run"))
        Path("report.html").write_bytes(render_html(result, logs))
        self.open(Path("report.html").absolute().as_uri())

    def open(self, url):
        self.driver.get(url)
        self.await_charts()

    def await_charts(self):
        self.driver.execute_async_script(_PRELUDE + _AWAIT_CHARTS)

    def emulate(self, width=DESKTOP, scheme="light"):
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def run(self, script, *arguments):
        """The script may call `inside(node, selector)` to search a plot."""
        return self.driver.execute_script(_PRELUDE + script, *arguments)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return [text.strip() for text in self.run(script, selector)]

    def visible_texts(self, selector):
        script = "return arguments[0].filter(e => e.checkVisibility()).map(e => e.innerText)"
        return [" ".join(text.split()) for text in self.run(script, self.all(selector))]

    def click(self, selector):
        self.run("arguments[0].click()", self.all(selector)[0])

    def follow(self, link):
        self.open(self.driver.find_element("link text", link).get_attribute("href"))

    def point_at(self, element, right=0):
        """Moves the pointer to so many pixels right of the element's middle."""
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        actions = webdriver.ActionChains(self.driver, duration=0)
        actions.move_to_element_with_offset(element, right, 0).perform()
        return actions

    def labels(self, plot):
        return self.run(_LABELS, plot)

    def axis(self, plot, name):
        return [label["text"] for label in self.labels(plot) if label["axis"] == name]

    def overflow(self):
        """Returns the number of pixels by which the page is wider than its window."""
        return self.run("const e = document.documentElement; return e.scrollWidth - e.clientWidth")
