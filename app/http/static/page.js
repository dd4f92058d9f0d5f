// The page: the view lives in the URL, and every change redraws from it.

import { describeSample, listSamples, queryText } from "./api.js";
import { fitScale } from "./colours.js";
import { Panel } from "./panel.js";
import { buildQuery, findGoodRegion, loadMap, scaleKind, snippets } from "./queries.js";
import { basePairs, moved, regionText } from "./regions.js";

const FIELDS = ["region", "region2", "resolution", "balance", "transform"];
const LISTED = 200;
const $ = (id) => document.getElementById(id);

const panels = new Map();
let shown = null; // where the first panel is, which moves start from
let loading = new AbortController();
let searches = 0;

function readView() {
  const query = new URLSearchParams(location.search);
  const fields = FIELDS.map((name) => [name, query.get(name) ?? ""]);
  return { samples: query.getAll("sample"), ...Object.fromEntries(fields) };
}

function writeView(view, replace) {
  const query = new URLSearchParams(view.samples.map((name) => ["sample", name]));
  for (const name of FIELDS) if (view[name]) query.set(name, view[name]);
  history[replace ? "replaceState" : "pushState"](null, "", `?${queryText(query)}`);
}

function change(changes, replace = false) {
  writeView({ ...readView(), ...changes }, replace);
  return render();
}

function showError(error) {
  $("error").textContent = error?.message ?? "";
  $("error").hidden = !error;
}

function fillSelect(id, choices, value) {
  const known = choices.some(([choice]) => String(choice) === value);
  const options = [...choices, ...(known ? [] : [[value, value]])];
  $(id).replaceChildren(...options.map(([choice, label]) => new Option(label, choice)));
  $(id).value = value;
}

async function showSamples() {
  const search = ++searches;
  const page = await listSamples($("search").value, LISTED);
  if (search !== searches) return page.samples;
  $("samples").replaceChildren(...page.samples.map((sample) => {
    const [item, label, box, note] = ["li", "label", "input", "small"].map((tag) => document.createElement(tag));
    Object.assign(box, { type: "checkbox", value: sample.name, disabled: !sample.readable });
    box.checked = readView().samples.includes(sample.name);
    label.append(box, sample.name);
    note.textContent = sample.problems.join(" ");
    item.append(label, note);
    return item;
  }));
  const more = page.next_offset === null ? "" : "Search to see more.";
  $("more").textContent = page.samples.length ? more : "No sample found.";
  return page.samples;
}

function arrangePanels(names) {
  for (const [name, panel] of panels) {
    if (!names.includes(name) && panels.delete(name)) panel.element.remove();
  }
  for (const name of names.filter((name) => !panels.has(name))) {
    panels.set(name, new Panel(name, move));
    $("panels").append(panels.get(name).element);
  }
  for (const box of $("samples").querySelectorAll("input")) box.checked = names.includes(box.value);
}

async function render() {
  loading.abort();
  const { signal } = (loading = new AbortController());
  const view = readView();
  showError(view.samples.length ? null : new Error("Tick a sample to show it."));
  arrangePanels(view.samples);
  $("panels").ariaBusy = "true";
  const infos = view.samples.map(describeSample);
  const lead = (await Promise.allSettled(infos)).find((outcome) => outcome.value)?.value;
  if (lead) {
    view.balance ||= lead.weights.includes("weight") ? "weight" : "false";
    view.region ||= await findGoodRegion(lead, view.balance);
  }
  if (signal.aborted) return;
  writeView(view, true);
  for (const name of FIELDS) $(name).value = view[name];
  const sizes = (lead?.resolutions ?? []).map((size) => [size, basePairs(size)]);
  fillSelect("resolution", [["", "auto"], ...sizes], view.resolution);
  fillSelect("balance", [...(lead?.weights ?? []).map((name) => [name, name]), ["false", "raw counts"]], view.balance);

  const outcomes = await Promise.allSettled(infos.map(async (pending) => {
    const info = await pending;
    const query = buildQuery(view, info);
    return { info, query, map: await loadMap(query, signal) };
  }));
  if (signal.aborted) return;
  const loaded = outcomes.flatMap((outcome) => outcome.value ?? []);
  const scale = fitScale(loaded.map(({ map }) => map.values), scaleKind(view));
  outcomes.forEach(({ value, reason }, k) => {
    const panel = panels.get(view.samples[k]);
    if (value) panel.show(value.map, scale);
    else panel.fail(reason.message);
  });
  if (loaded.length) {
    const { map, info } = loaded[0];
    shown = { sides: map.fetched, bin: map.resolution ?? 1, chromsizes: info.chromsizes };
    if (map.resolution && !view.resolution) $("resolution").options[0].text = `auto (${basePairs(map.resolution)})`;
  }
  $("code").hidden = !loaded.length;
  for (const [id, text] of Object.entries(snippets(loaded.map(({ query }) => query)))) $(id).textContent = text;
  $("panels").ariaBusy = "false";
}

// A move for each axis, or null for one that stays. A view on the diagonal stays on it.
function move(down, across) {
  if (!shown) return;
  const square = !readView().region2;
  const mean = (name, usual) => ((down ?? across)[name] ?? usual) / 2 + ((across ?? down)[name] ?? usual) / 2;
  const along = { scale: mean("scale", 1), anchor: mean("anchor", 0.5), shift: mean("shift", 0) };
  shown.sides = shown.sides.map((side, axis) => {
    const step = square ? along : [down, across][axis] ?? {};
    return moved(side, step, shown.chromsizes[side.chrom], shown.bin);
  });
  const [region, region2] = shown.sides.map(regionText);
  change({ region, region2: square ? "" : region2 }, true);
}

const submit = () => change(Object.fromEntries(FIELDS.map((name) => [name, $(name).value.trim()])));
$("controls").onsubmit = (event) => {
  event.preventDefault();
  submit();
};
for (const id of ["resolution", "balance", "transform"]) $(id).onchange = submit;
for (const [id, step] of Object.entries({ left: { shift: -0.25 }, right: { shift: 0.25 }, in: { scale: 0.5 }, out: { scale: 2 } })) {
  $(id).onclick = () => move(step, step);
}
$("samples").onchange = ({ target }) => {
  const others = readView().samples.filter((name) => name !== target.value);
  change({ samples: target.checked ? [...others, target.value] : others });
};
$("search").oninput = () => showSamples().catch(showError);
addEventListener("popstate", render);

try {
  const first = (await showSamples()).find((sample) => sample.readable);
  await change(readView().samples.length || !first ? {} : { samples: [first.name] }, true);
} catch (error) {
  showError(error);
}
