
// The sections of the report. data.go describes the data.

const data = JSON.parse(document.getElementById("data").textContent);
const { run, trials } = data;
const campaign = run.kind === "campaign";
const best = campaign && data.featured && trials[0];
const goal = data.metrics.indexOf(run.goal?.metric);
const swept = data.params.map((param, index) => ({ ...param, index })).filter((param) => param.swept);
const states = ["succeeded", "stopped", "failed", "cancelled", "running", "queued", "pending"];
const compareText = new Intl.Collator("en", { numeric: true }).compare;

const sum = (items, of) => items.reduce((total, item) => total + (of(item) ?? 0), 0);
const ran = (attempt) => attempt.end - attempt.start;
const gpuHours = sum(trials, (trial) => trial.gpu);
const hours = (value) => number(value, 3);
const when = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
const label = (trial) => trial.n ? "Trial " + trial.n : "Job";
const state = (name, text = name) => el("span.state." + name, text);
const colourOf = (trial) => trial === best || !campaign ? "best" : trial.state;
const asNumber = (text) => /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text) && Number.isFinite(+text) ? +text : undefined;
const facts = (...parts) => parts.filter(Boolean).join(" · ");

// shortName is the last part of a dotted name, if the name is long and no other ends so.
function shortName(name) {
  const last = (other) => other.split(".").pop();
  return name.length > 24 && data.params.filter((param) => last(param.name) === last(name)).length === 1 ? last(name) : name;
}

function section(id, title, note, ...content) {
  return set(el("section", el("div.row", el("h2", title), note), content), { id });
}

function legend(shown) {
  const present = new Set(shown);
  return el("div.row.end.soft", ["best", ...states].filter((name) => campaign && present.has(name)).map((name) => state(name)));
}

function header() {
  const counts = states.map((name) => [name, run.counts?.[name]]).filter(([, n]) => n);
  const took = (new Date(run.ended ?? data.written) - new Date(run.started)) / 1000;
  return el("header",
    el("div.row", el("h1", run.name || run.id), state(run.state, facts(run.state, run.class))),
    el("p.soft", facts(run.id, run.cluster && "on " + run.cluster, run.user && "by " + run.user, when(run.started),
      duration(took) + (run.ended ? "" : " so far"), gpuHours && hours(gpuHours) + " GPU-hours")),
    run.reason && el("p", run.reason),
    run.advice && el("p.soft", run.advice),
    campaign && [
      el("div.stack", counts.map(([name, n]) => set(el("div." + name), { style: "flex:" + n }))),
      el("div.row", counts.map(([name, n]) => state(name, `${count(n)} ${name}`)),
        run.counts.rejected > 0 && el("span.soft", plural(run.counts.rejected, "point") + " rejected by constraints")),
    ]);
}

function pairs(spec, entries) {
  return entries.length > 0 && el(spec, entries.map(([name, value, kind]) => el(kind ? "div." + kind : "div", el("dt", name), el("dd", value))));
}

function values(trial) {
  const params = data.params.map((param, i) => [param.name, trial.params[i], "", param.swept]).filter(([, value]) => value !== null);
  const metrics = data.metrics.map((name, i) => [name, number(trial.metrics[i]), i === goal && "goal"]).filter(([, value]) => value);
  const chosen = params.filter((entry) => entry[3]), others = [...params.filter((entry) => !entry[3]), ...Object.entries(data.fixed)];
  const few = others.length <= 6;
  return [
    el("div.values", pairs("dl.large", metrics), pairs("dl", few ? [...chosen, ...others] : chosen)),
    !few && el("details", el("summary", plural(others.length, chosen.length ? "other param" : "param")), pairs("dl", others)),
  ];
}

function attempts(trial) {
  return trial.attempts.map((a) => el("div.attempt",
    el("div.row", el("b", "Attempt " + a.n), state(a.state, facts(a.state, a.class)),
      el("span.soft", facts("queued " + duration(Math.max(0, a.start - a.from)), ran(a) && "ran " + duration(ran(a)), a.nodes?.join(", ")))),
    a.reason && el("p", a.reason),
    a.evidence && el("pre", a.evidence)));
}

function open({ trial }) {
  const dialog = document.querySelector("dialog");
  dialog.replaceChildren(el("div.card",
    el("div.row", el("h2", label(trial)), state(trial.state, facts(trial.state, trial.class)), set(el("button.end", "Close"), { onclick: () => dialog.close() })),
    trial.reason !== trial.attempts.at(-1)?.reason && el("p", trial.reason), values(trial), attempts(trial)));
  dialog.onclick = (event) => event.target === dialog && dialog.close();
  dialog.showModal();
}

function featured() {
  if (!data.featured) {
    const why = run.goal ? `No trial has succeeded with a value for ${run.goal.metric}${run.ended ? "" : " yet"}.`
      : "There is no best trial, as the campaign has no goal. Name one with sweep.minimize or sweep.maximize.";
    return el("div.card.soft", why);
  }
  const { command, dir, commit, dirty, output } = data.featured, text = el("pre", command), copy = el("button", "Copy");
  copy.onclick = async () => {
    getSelection().selectAllChildren(text);
    await navigator.clipboard.writeText(command);
    copy.textContent = "Copied";
  };
  const title = campaign ? `Best${run.ended ? "" : " so far"}: trial ${best.n}` : "Result";
  return set(el("div.card",
    el("div.row", el("h2", title), campaign && el("span.soft", `the ${run.goal.maximize ? "highest" : "lowest"} ${run.goal.metric}`)),
    values(trials[0]),
    command && [
      el("div.command", text, copy),
      el("p.soft", "Run this in ", el("code", dir), " to start it again.",
        commit && ` The code was commit ${commit.slice(0, 12)}${dirty ? ", with uncommitted changes" : ""}.`),
    ],
    output && el("p.soft", "Its output is in ", el("code", output)),
    !campaign && attempts(trials[0])), { id: "featured" });
}

function describe(trial, ...lines) {
  return [facts(label(trial), trial.state, trial.class), ...lines, ...swept.map((p) => `${shortName(p.name)} = ${trial.params[p.index] ?? "unset"}`)].join("\n");
}

function curves() {
  const having = trials.filter((trial) => trial.curves).reverse();
  const names = new Set([...data.metrics, ...having.flatMap((trial) => Object.keys(trial.curves))]);
  const charts = [...names].map((name) => {
    const marks = having.filter((trial) => Object.hasOwn(trial.curves, name)).map((trial) => ({ trial, points: trial.curves[name], colour: colourOf(trial) }));
    if (!marks.some((mark) => mark.points.length > 2)) return null;
    const column = (offset) => marks.flatMap((mark) => mark.points.filter((_, i) => i % 2 === offset));
    const y = numeric(column(1), { log: true }), faint = Math.max(0.16, Math.min(0.8, 3.5 / Math.sqrt(marks.length)));
    const closest = ({ points }, X, x) => points.reduce((found, step, i) => i % 2 || Math.abs(X(step) - x) >= Math.abs(X(points[found]) - x) ? found : i, 0);
    return chart({
      title: name, note: "by step" + (y.log ? ", on a log scale" : ""), height: 250, marks,
      x: numeric(column(0), { whole: column(0).every(Number.isInteger) }), y,
      paint(context, { points, colour }, X, Y, pointedAt) {
        const bold = pointedAt || colour === "best";
        set(context, { globalAlpha: bold ? 1 : faint, lineWidth: bold ? 2.2 : 1.2 });
        line(context, points, X, Y);
        dot(context, X(points.at(-2)), Y(points.at(-1)), bold ? 3.5 : 2);
      },
      distance(mark, X, Y, x, y) {
        const { points } = mark, after = points.findIndex((step, i) => i % 2 === 0 && X(step) >= x), i = closest(mark, X, x);
        if (after <= 0) return Math.hypot(X(points[i]) - x, Y(points[i + 1]) - y);
        const share = (x - X(points[after - 2])) / (X(points[after]) - X(points[after - 2]));
        return Math.abs(Y(points[after - 1]) * (1 - share) + Y(points[after + 1]) * share - y);
      },
      describe(mark, X, x) {
        const i = closest(mark, X, x);
        return describe(mark.trial, `${name} = ${number(mark.points[i + 1])} at step ${number(mark.points[i], 10)}`);
      },
      open,
    });
  }).filter(Boolean);
  const measured = trials.filter((trial) => trial.metrics.some((value) => value !== null)).length;
  let note = having.length < measured && `For ${count(having.length)} of ${plural(measured, "trial")}.`;
  if (!having.length) note = measured && "No series were found in the run's folder.";
  if (data.noCurves) note = `${having.length ? "Some" : "The"} series could not be read: ${data.noCurves}`;
  return (charts.length || note) && section("curves", "Curves", charts.length > 0 && legend(having.map(colourOf)), note ? el("p.soft", note) : null, grid(charts, charts.length > 4 ? 3 : 2));
}

// paramAxis places a param's values by size if they are many numbers, and otherwise side by side.
function paramAxis(scored, index) {
  const distinct = [...new Set(scored.map((trial) => trial.params[index]))], numbers = distinct.every((text) => asNumber(text) !== undefined);
  if (numbers && distinct.length > 8) return [numeric(distinct.map(Number), { log: true }), (trial) => +trial.params[index]];
  distinct.sort(numbers ? (a, b) => a - b : compareText);
  const place = new Map(distinct.map((text, i) => [text, i])), spread = scored.length > distinct.length ? 0.5 : 0;
  return [categories(distinct.map((text) => text ?? "unset")), (trial) => place.get(trial.params[index]) + (trial.n * 0.618034 % 1 - 0.5) * spread];
}

function effects() {
  const scored = trials.filter((trial) => typeof trial.metrics[goal] === "number").reverse();
  if (scored.length < 2) return null;
  const y = numeric(scored.map((trial) => trial.metrics[goal]), { log: true }), crowded = scored.length > 500;
  const scatter = (title, x, place) => chart({
    title, note: x.log ? "on a log scale" : "", height: 200, x, y, open,
    marks: scored.map((trial) => ({ trial, x: place(trial), y: trial.metrics[goal], colour: colourOf(trial) })),
    paint(context, mark, X, Y, pointedAt) {
      const bold = pointedAt || mark.colour === "best";
      context.globalAlpha = bold ? 1 : crowded ? 0.3 : 0.7;
      if (crowded && !bold) context.fillRect(X(mark.x) - 1, Y(mark.y) - 1, 2, 2);
      else dot(context, X(mark.x), Y(mark.y), bold ? 5 : 3.2);
    },
    distance: (mark, X, Y, x, y) => Math.hypot(X(mark.x) - x, Y(mark.y) - y),
    describe: (mark) => describe(mark.trial, `${run.goal.metric} = ${number(mark.y)}`),
  });
  return section("effects", run.goal.metric + (swept.length ? " against each param" : " in each trial"),
    el("span.soft", `${run.goal.maximize ? "Higher" : "Lower"} is better${y.log ? ", on a log scale" : ""}`),
    grid([
      ...swept.map((param) => scatter(shortName(param.name), ...paramAxis(scored, param.index))),
      scatter("trial number", numeric(scored.map((trial) => trial.n), { whole: true }), (trial) => trial.n),
    ], 4));
}

function table() {
  if (!campaign || !trials.length) return null;
  const rank = new Map(trials.map((trial, i) => [trial, i + 1]));
  const figure = (title, key, show = number) => ({ title, key, kind: ".number", text: (trial) => show(key(trial)) });
  const words = (title, text, key = text) => ({ title, key, kind: "", text: (trial) => text(trial) ?? "" });
  const columns = [
    figure("Rank", (trial) => rank.get(trial), String),
    figure("Trial", (trial) => trial.n, String),
    { ...words("State", (trial) => trial.state), cell: (trial) => state(trial.state) },
    ...data.metrics.map((name, i) => ({ ...figure(name, (trial) => trial.metrics[i]), key: (trial) => Number.isFinite(trial.metrics[i]) ? trial.metrics[i] : null })),
    ...swept.map(({ name, index }) => words(shortName(name), (trial) => trial.params[index], (trial) => asNumber(trial.params[index]) ?? trial.params[index])),
    figure("Ran", (trial) => sum(trial.attempts, ran), duration),
    gpuHours && figure("GPU-hours", (trial) => trial.gpu, hours),
    trials.some((trial) => trial.attempts.length > 1) && figure("Attempts", (trial) => trial.attempts.at(-1)?.n),
    trials.some((trial) => trial.class) && words("Cause", (trial) => trial.class),
  ].filter(Boolean);
  let sorted = columns[0], direction = 1, limit = 15, rows = trials;
  const body = el("tbody"), more = el("button"), total = el("span.soft"), filter = set(el("input.end"), { type: "search", placeholder: "Filter", ariaLabel: "Filter" });
  const heads = columns.map((column) => set(el("th" + column.kind, el("button", column.title.split(/(?<=[._])/).map((part) => [part, el("wbr")]))), {
    title: column.title,
    onclick() {
      [sorted, direction] = [column, sorted === column ? -direction : 1];
      arrange();
    },
  }));
  // Missing values come last either way, and numbers before text.
  function compare([a], [b]) {
    if (a == null || b == null) return (a == null) - (b == null);
    if (typeof a !== typeof b) return typeof a === "number" ? -direction : direction;
    return direction * (typeof a === "number" ? a - b : compareText(a, b));
  }
  function arrange() {
    const wanted = filter.value.toLowerCase().split(" ").filter(Boolean);
    rows = trials.filter((trial) => wanted.every((word) => columns.some((column) => column.text(trial).toLowerCase().includes(word))))
      .map((trial) => [sorted.key(trial), trial]).sort(compare).map(([, trial]) => trial);
    show();
  }
  function show() {
    heads.forEach((head, i) => head.ariaSort = columns[i] !== sorted ? null : direction > 0 ? "ascending" : "descending");
    body.replaceChildren(...rows.slice(0, limit).map((trial) => set(
      el(trial === best ? "tr.best" : "tr", columns.map((column) => el("td" + column.kind, (column.cell ?? column.text)(trial)))),
      { tabIndex: 0, onclick: () => open({ trial }), onkeyup: (event) => event.key === "Enter" && open({ trial }) })));
    total.textContent = rows.length > limit ? `${count(limit)} of ${count(rows.length)}` : count(rows.length);
    set(more, { hidden: rows.length <= limit, textContent: `Show ${Math.min(200, rows.length - limit)} more` });
  }
  filter.oninput = arrange;
  more.onclick = () => { limit += 200; show(); };
  show();
  return section("trials", "Trials", [total, filter], el("div.scroll", el("table", el("thead", el("tr", heads)), body)), more);
}

function timeline() {
  const ordered = trials.filter((trial) => trial.attempts.length).sort((a, b) => a.n - b.n);
  const all = ordered.flatMap((trial, row) => trial.attempts.map((attempt) => ({ trial, attempt, row, colour: attempt.state })));
  if (!all.length) return null;
  const span = Math.max(0.5, extent(all.map((mark) => mark.attempt.end))[1]), few = ordered.length <= 80;
  const drawn = few ? rowForEach(ordered, all) : occupancy(all.map((mark) => mark.attempt), span);
  return section("timeline", "Timeline", legend([...all.map((mark) => mark.colour), few && "queued"]), grid([chart({ title: "", x: elapsed(span), ...drawn })], 1));
}

function rowForEach(ordered, marks) {
  const labels = categories(ordered.map((trial) => String(trial.n)));
  return {
    note: campaign ? "Each trial's attempts" : "The job's attempts", height: 32 + Math.min(320, ordered.length * 20), marks, open,
    y: { bare: true, at: (row) => 1 - labels.at(row), ticks: (most) => campaign ? labels.ticks(most) : [] },
    paint(context, { attempt: { from, start, end }, row }, X, Y) {
      const thickness = (Y(1) - Y(0)) * 0.7;
      if (end > start) context.fillRect(X(start), Y(row) - thickness / 2, Math.max(2, X(end) - X(start) - 1), thickness);
      context.fillStyle = colour("queued");
      context.fillRect(X(from), Y(row) - 0.75, Math.max(0, X(start) - X(from)), 1.5);
    },
    distance: ({ attempt, row }, X, Y, x, y) => Math.hypot(Math.max(0, X(attempt.from) - x, x - X(attempt.end)), Y(row) - y),
    describe: ({ trial, attempt }) => describe(trial, `Attempt ${attempt.n}: ` + facts(attempt.state, attempt.class, duration(ran(attempt)))),
  };
}

// occupancy stacks the mean number of attempts that were running in each slice of time.
function occupancy(attempts, span) {
  const width = span / 120, slices = Array.from({ length: 121 }, () => ({})), marks = [];
  for (const { state, start, end } of attempts) {
    for (let i = Math.floor(start / width); i * width < end; i++) {
      slices[i][state] = (slices[i][state] ?? 0) + Math.min(end / width, i + 1) - Math.max(start / width, i);
    }
  }
  slices.forEach((slice, i) => {
    let top = 0;
    for (const name of states) if (slice[name]) marks.push({ colour: name, at: i * width, low: top, high: top += slice[name] });
  });
  return {
    note: "Attempts running at once, by how they ended", height: 220, marks, y: numeric([0, ...marks.map((mark) => mark.high)]),
    paint: (context, { at, low, high }, X, Y) => context.fillRect(X(at), Y(high), Math.max(1, X(width) - X(0) - 1), Y(low) - Y(high)),
    distance: ({ at, low, high }, X, Y, x, y) => Math.hypot(X(at + width / 2) - x, Math.max(0, Y(high) - y, y - Y(low))),
    describe: ({ colour, at, low, high }) => `After ${duration(at)}: ${number(high - low, 3)} ${colour}, on average`,
  };
}

// spending counts attempts, so that a preemption shows as waste even if its trial succeeded in the end.
function spending() {
  const cost = gpuHours ? (attempt) => attempt.gpu ?? 0 : ran, groups = new Map();
  function add(state, cause, amount, attempts) {
    const key = facts(state, cause), group = groups.get(key) ?? { state, cause, amount: 0, attempts: 0 };
    groups.set(key, set(group, { amount: group.amount + amount, attempts: group.attempts + attempts }));
  }
  for (const trial of trials) {
    for (const attempt of trial.attempts) {
      if (!gpuHours || !["running", "queued", "pending"].includes(attempt.state)) add(attempt.state, attempt.class, cost(attempt), 1);
    }
    const forgotten = (trial.attempts[0]?.n ?? 1) - 1;
    if (forgotten && gpuHours) add("pending", "no longer on record", Math.max(0, (trial.gpu ?? 0) - sum(trial.attempts, cost)), forgotten);
  }
  const rows = [...groups.values()].sort((a, b) => states.indexOf(a.state) - states.indexOf(b.state) || b.amount - a.amount);
  const total = sum(rows, (row) => row.amount), unit = gpuHours ? "GPU-hours" : "Run time";
  return total > 0 && section("spending", unit + " by outcome", el("span.soft", gpuHours ? !run.ended && "Of the attempts that have ended" : "No GPUs were used"),
    el("div.scroll", el("table",
      el("thead", el("tr", el("th", "Outcome"), el("th", "Cause"), ["Attempts", unit, "Share"].map((title) => el("th.number", title)), el("th"))),
      el("tbody", rows.map((row) => el("tr",
        el("td", state(row.state, gpuHours && row.state === "pending" ? "earlier" : row.state)), el("td", row.cause),
        [count(row.attempts), (gpuHours ? hours : duration)(row.amount), (100 * row.amount / total).toFixed(1) + "%"].map((text) => el("td.number", text)),
        el("td.share", set(el("div." + row.state), { style: `width:${100 * row.amount / total}%` }))))))));
}

document.querySelector("main").append(...[
  header(), featured(), curves(), effects(), table(), timeline(), spending(),
  el("footer", `Written by Trainyard on ${when(data.written)}.`),
].filter(Boolean));
redraw();
