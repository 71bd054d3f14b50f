// Where an axis has its labels. Each function takes a range and its length in pixels, and returns
// pairs of a value and its label.
"use strict";

const figureText = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 4 }) ?? "-";

function sizeText(size, units = [" B", " KiB", " MiB", " GiB", " TiB"]) {
  const power = Math.min(Math.floor(Math.log2(size) / 10 + 1e-9), 4);
  return `${Number((size / 1024 ** power).toPrecision(4))}${units[power]}`;
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  // Adding 0 turns -0 into 0.
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step + 0);
}

function linearTicks(low, high, pixels, text = figureText) {
  const least = ((high - low) * 22) / pixels, power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  return multiples(step, low, high).map((value) => [value, text(value)]);
}

function logTicks(low, high, pixels) {
  const from = Math.log10(low), to = Math.log10(high), perDecade = pixels / (to - from);
  if (to - from < 0.8) return linearTicks(low, high, pixels * 0.7);
  const factors = perDecade > 160 ? [1, 2, 3, 5, 7] : perDecade > 60 ? [1, 2, 5] : perDecade > 42 ? [1, 3] : [1];
  return multiples(Math.ceil(20 / perDecade), from - 1, to)
    .flatMap((power) => factors.map((factor) => factor * 10 ** power))
    .filter((value) => low <= value && value <= high)
    .map((value) => [value, figureText(value)]);
}

// The range is in log2 of the size. Labels are spelt as in --max-bytes, so that more of them fit.
function sizeTicks(low, high, pixels) {
  const perDoubling = pixels / (high - low);
  const step = [1, 2, 3, 4, 5].find((step) => step * perDoubling >= 36) ?? 10;
  // A wide doubling is cut into equal parts, of which the last is the narrowest on the page.
  const parts = [16, 8, 4, 2].find((parts) => -Math.log2(1 - 0.5 / parts) * perDoubling >= 44) ?? 1;
  return multiples(step, Math.floor(low), high)
    .flatMap((power) => multiples(1, parts, 2 * parts - 1).map((part) => 2 ** power * part / parts))
    .filter((size) => Number.isInteger(size) && 2 ** low <= size && size <= 2 ** high)
    .map((size) => [Math.log2(size), sizeText(size, ["B", "K", "M", "G", "T"])]);
}
