// Numbers as people read them, and as the text reports print them.

const COUNT_FORMAT = new Intl.NumberFormat("en-US");

/** @type {[number, string][]} */
const TIME_UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
];

/** @param {number} nanoseconds */
function duration(nanoseconds) {
  if (nanoseconds === 0) return "0";
  const [scale, unit] = TIME_UNITS.find(([scale]) => nanoseconds >= scale * 0.9995) ?? [1, "ns"];
  const value = nanoseconds / scale;
  return `${value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0)} ${unit}`;
}

/** @param {number} value Negative if nothing was counted. */
function count(value) {
  return value < 0 ? "" : COUNT_FORMAT.format(value);
}

/**
 * @param {number} value Negative if nothing was counted.
 * @param {string} noun
 */
function counted(value, noun) {
  return value < 0 ? "" : `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value In the chosen metric. */
function amount(value) {
  return head.metrics[state.metric].isTime ? duration(value) : count(value);
}

/** @param {number} value In the chosen metric. */
function share(value) {
  return value / (currentScope().whole[state.metric] || 1);
}

/** @param {number} value In the chosen metric. */
function percent(value) {
  return `${(100 * share(value)).toFixed(1)}%`;
}
