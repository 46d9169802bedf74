"use strict";
// Elements, numbers and canvas charts. Nothing here knows about runs.

// el makes an element. Strings become text nodes, so no value is ever read as markup.
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  element.append(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

const set = Object.assign;
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue("--" + name);
const count = new Intl.NumberFormat("en-US", { maximumFractionDigits: 20 }).format;
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

function number(value, digits = 5) {
  if (typeof value !== "number") return value ?? "";
  const size = Math.abs(value);
  if (size && (size < 1e-3 || size >= 1e9)) return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  return count(size >= 10 ** digits || Number.isInteger(value) ? Math.round(value) : +value.toPrecision(digits));
}

function duration(seconds) {
  if (seconds < 9.95) return +seconds.toFixed(1) + "s";
  const whole = Math.round(seconds);
  const parts = [[whole / 86400, "d"], [whole / 3600 % 24, "h"], [whole / 60 % 60, "m"], [whole % 60, "s"]].map(([n, unit]) => [Math.floor(n), unit]);
  const first = parts.findIndex(([n]) => n);
  return parts.slice(first, first + 2).filter(([n]) => n).map((part) => part.join("")).join(" ");
}

function extent(values) {
  let low = Infinity, high = -Infinity;
  for (const value of values) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return [low, high];
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].find((n) => n * power >= least) * power;
}

// A scale has at(value), from 0 to 1, and ticks(most), which gives pairs of a value and its label.

// numeric is logarithmic if that is allowed, and many values would otherwise crowd at the low end.
function numeric(values, { log = false, whole = false } = {}) {
  let [low, high] = extent(values);
  if (high - low <= Math.abs(low) * 1e-9) [low, high] = [low - (Math.abs(low) / 10 || 1), high + (Math.abs(high) / 10 || 1)];
  log &&= low > 0 && high / low >= 20 && values.filter((value) => value < low + (high - low) / 10).length > values.length / 3.5;
  const warp = log ? Math.log10 : (value) => value;
  const margin = (warp(high) - warp(low)) * 0.04, from = warp(low) - margin, to = warp(high) + margin;
  function ticks(most) {
    if (!log) return multiples(from, to, Math.max(+whole, roundStep((to - from) / most)));
    if ((to - from) * 2 > most) return multiples(from, to, Math.ceil((to - from) / most)).map((power) => 10 ** power);
    return multiples(from - 1, to, 1).flatMap((power) => [10 ** power, 3 * 10 ** power]).filter((value) => warp(value) >= from && warp(value) <= to);
  }
  return { log, at: (value) => (warp(value) - from) / (to - from), ticks: (most) => ticks(most).map((value) => [value, number(value, 10)]) };
}

function categories(labels) {
  return {
    at: (index) => (index + 0.5) / labels.length,
    ticks: (most) => labels.map((label, i) => [i, label]).filter(([i]) => i % Math.ceil(labels.length / (2 * most)) === 0),
  };
}

function elapsed(seconds) {
  const steps = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
  return {
    at: (value) => value / seconds,
    ticks: (most) => multiples(0, seconds, steps.find((step) => step * most >= 1.5 * seconds) ?? 86400 * Math.ceil(1.5 * seconds / most / 86400))
      .map((value) => [value, duration(value)]),
  };
}

function fit(context, text, width) {
  if (context.measureText(text).width <= width) return text;
  text = text.slice(0, 60);
  while (text && context.measureText(text + "…").width > width) text = text.slice(0, -1);
  return text + "…";
}

// drawAxes returns the functions that turn values into pixels.
function drawAxes(context, x, y, width, height) {
  set(context, { font: "11px system-ui, sans-serif", fillStyle: colour("soft"), strokeStyle: colour("line"), textBaseline: "middle", textAlign: "right" });
  const top = 8, bottom = height - 22, right = width - 12, rows = y.ticks(height / 40);
  const left = 10 + Math.max(0, ...rows.map(([, label]) => context.measureText(label).width));
  const X = (value) => left + x.at(value) * (right - left), Y = (value) => bottom - y.at(value) * (bottom - top);
  for (const [value, label] of rows) {
    context.fillText(label, left - 8, Y(value));
    if (!y.bare) line(context, [left, Math.round(Y(value)) + 0.5, right, Math.round(Y(value)) + 0.5]);
  }
  line(context, [left, bottom + 0.5, right, bottom + 0.5]);
  const columns = x.ticks((right - left) / 60);
  context.textAlign = "center";
  for (const [value, label] of columns) {
    line(context, [Math.round(X(value)) + 0.5, y.bare ? top : bottom, Math.round(X(value)) + 0.5, bottom + 4]);
    const text = fit(context, label, (right - left) / columns.length - 2), half = context.measureText(text).width / 2;
    context.fillText(text, Math.min(X(value), width - half), bottom + 14);
  }
  return [X, Y];
}

function line(context, points, X = (x) => x, Y = (y) => y) {
  context.beginPath();
  for (let i = 0; i < points.length; i += 2) context.lineTo(X(points[i]), Y(points[i + 1]));
  context.stroke();
}

function dot(context, x, y, radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 7);
  context.fill();
}

const redraws = [];
const redraw = () => redraws.forEach((draw) => draw());
addEventListener("resize", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

// grid sets charts out in rows of equal length.
function grid(charts, most) {
  const rows = Math.ceil(charts.length / most);
  return set(el("div.charts", charts), { style: "--columns:" + Math.ceil(charts.length / rows) });
}

// chart draws marks, in order, with paint(context, mark, X, Y, pointedAt). Each has a `colour`.
// The one at the least distance(mark, X, Y, x, y) from the pointer is described, and a click opens it.
function chart({ title, note, height, x, y, marks, paint, distance, describe, open }) {
  const [base, overlay] = [el("canvas"), el("canvas")], plot = el("div.plot", base, overlay), tip = document.getElementById("tip");
  plot.style.height = height + "px";
  set(plot, { role: "img", ariaLabel: `${title} ${note}` });
  let X, Y, nearest;
  function clear(canvas) {
    set(canvas, { width: plot.clientWidth * devicePixelRatio, height: height * devicePixelRatio });
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    return set(context, { lineJoin: "round" });
  }
  redraws.push(() => {
    const context = clear(base), colours = {};
    [X, Y] = drawAxes(context, x, y, plot.clientWidth, height);
    for (const mark of marks) {
      context.fillStyle = context.strokeStyle = colours[mark.colour] ??= colour(mark.colour);
      paint(context, mark, X, Y, false);
    }
  });
  plot.onpointermove = plot.onpointerleave = (event) => {
    let least = event.type === "pointermove" ? 24 : -1;
    nearest = null;
    for (const mark of marks) {
      const away = distance(mark, X, Y, event.offsetX, event.offsetY);
      if (away <= least) [least, nearest] = [away, mark];
    }
    const context = clear(overlay);
    plot.style.cursor = nearest && open ? "pointer" : "";
    tip.hidden = !nearest;
    if (!nearest) return;
    context.fillStyle = context.strokeStyle = colour("text");
    paint(context, nearest, X, Y, true);
    tip.textContent = describe(nearest, X, event.offsetX);
    tip.style.left = Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)) + "px";
    tip.style.top = Math.min(event.clientY + 14, innerHeight - tip.offsetHeight) + "px";
  };
  plot.onclick = () => nearest && open?.(nearest);
  return el("figure", set(el("figcaption", el("b", title), " ", note), { title }), plot);
}
