// The page. Every action changes the view in the URL, and `render` draws all from that.

import { fitScale } from "./colours.js";
import { forgetEdits, listenToControls, markFault, offerCisOnly, showChoices, showView } from "./controls.js";
import { $, showProblem } from "./dom.js";
import { kindOf, kindShown } from "./kinds.js";
import { loadInputs, loadMap, loadTrack } from "./load.js";
import { Panel } from "./panel.js";
import { describe, planView } from "./plan.js";
import { moved, regionText } from "./regions.js";
import { listFiles, listenToSidebar, showTicks } from "./sidebar.js";
import { pythonLines, shellLines } from "./snippets.js";
import { allowAsking } from "./token.js";
import { readView, subjectsOf, writeView } from "./view.js";

const panels = new Map();
let served = { genomes: [], tracks: [] };
let loading = new AbortController();
// The view's regions in base pairs, and its bin size, once the server has read them.
let located = null;
// The subjects that the view's region, weights and resolution were last fitted to.
let fitted = null;

function change(changes, replace = false) {
  writeView({ ...readView(), ...changes }, replace);
  located = null;
  render(true);
}

// A move for each axis, or null for one that stays. A view on the diagonal stays on it.
function move(down, across, continued = false) {
  const view = readView();
  if (!located || (view.recipe && down?.scale)) return false;
  const mean = (name, usual) => ((down ?? across)[name] ?? usual) / 2 + ((across ?? down)[name] ?? usual) / 2;
  const along = { scale: mean("scale", 1), anchor: mean("anchor", 0.5), shift: mean("shift", 0) };
  const steps = view.region2 ? [down, across] : [along, along];
  const sides = located.sides.map((side, axis) => (steps[axis] ? moved(side, steps[axis], located.bin) : side));
  const [region, region2] = sides.map(regionText);
  if (`${region} ${region2}` === located.sides.map(regionText).join(" ")) return false;
  located = { ...located, sides };
  writeView({ ...view, region, region2: view.region2 && region2 }, continued);
  render(false);
  return true;
}

function arrangePanels(subjects) {
  for (const [key, panel] of panels) {
    if (!subjects.some((subject) => subject.key === key) && panels.delete(key)) panel.element.remove();
  }
  subjects.forEach(({ key, name, without }, k) => {
    if (!panels.has(key)) panels.set(key, new Panel(name, { move, retry: start, close: () => change(without(readView())) }));
    // Moving an element takes the focus from it.
    const there = $("panels").children[k] ?? null;
    if (there !== panels.get(key).element) $("panels").insertBefore(panels.get(key).element, there);
  });
  $("empty").hidden = subjects.length > 0;
}

// `chosen` is whether the user has just made this view, and has not come to it by a link or Back.
async function render(chosen) {
  loading.abort();
  const { signal } = (loading = new AbortController());
  const view = readView();
  forgetEdits();
  showView(view, served);
  showTicks(view);
  arrangePanels(subjectsOf(view));
  $("panels").ariaBusy = "true";
  let problem = null;
  try {
    await draw(view, chosen, signal);
  } catch (error) {
    problem = error;
  }
  if (signal.aborted) return;
  report(problem, chosen);
}

function report(problem, chosen) {
  if (problem) {
    for (const panel of panels.values()) panel.clear();
    $("notices").replaceChildren();
    $("code").hidden = true;
  }
  showProblem($("error"), problem, start);
  markFault(problem?.field, chosen);
  $("panels").ariaBusy = "false";
}

async function draw(asked, chosen, signal) {
  const described = await describe(subjectsOf(asked), signal);
  signal.throwIfAborted();
  const subjects = described.filter(({ info }) => info);
  const keys = subjects.map(({ key }) => key);
  const infos = subjects.map(({ info }) => info);
  for (const { key, problem } of described.filter(({ info }) => !info)) panels.get(key).clear(problem);
  if (!subjects.length) {
    $("notices").replaceChildren();
    $("code").hidden = true;
    return showChoices(asked, infos);
  }

  const before = chosen && fitted && String(fitted) !== String(keys) ? fitted : null;
  const plan = await planView(asked, subjects, served, before, signal).catch((problem) => {
    if (!signal.aborted) showChoices(asked, infos);
    throw problem;
  });
  signal.throwIfAborted();
  const { view, recipe } = plan;
  [located, fitted] = [plan, keys];
  writeView(view, true);
  showView(view, served);
  showTicks(view);
  showChoices(view, infos, plan);
  $("notices").textContent = plan.notices.join(" ");
  document.title = `${subjects.map(({ name }) => name).join(", ")} ${view.region} · hicserve`;

  const outcomes = await Promise.allSettled(plan.queries.map(async (query, k) => {
    const options = { signal, onProgress: (progress) => panels.get(keys[k]).showProgress(progress) };
    const map = await loadMap(query, options);
    const beside = recipe && kindOf(view).files.includes("tracks") ? [] : view.tracks;
    const [inputs, ...tracks] = await Promise.all([
      recipe ? loadInputs(map, recipe.inputs, options) : { strips: [], warnings: [] },
      ...beside.map((track) => loadTrack(track, map, options)),
    ]);
    return { map, strips: [...inputs.strips, ...tracks], warnings: [...map.warnings, ...inputs.warnings] };
  }));
  signal.throwIfAborted();
  const loaded = outcomes.flatMap(({ value }) => value ?? []);
  const maps = loaded.map(({ map }) => map);
  offerCisOnly(view, maps);
  const kind = kindShown(view, maps);
  const scale = fitScale(maps.map(({ values }) => values), kind.colours);
  outcomes.forEach(({ value, reason }, k) => {
    if (value) panels.get(keys[k]).show(value, scale, kind, view);
    else panels.get(keys[k]).clear(reason);
  });
  $("code").hidden = !loaded.length;
  if (loaded.length) {
    $("python").textContent = pythonLines(loaded, view, recipe);
    $("curl").textContent = shellLines(loaded, view);
  }
}

async function search() {
  try {
    served = await listFiles();
    return true;
  } catch (problem) {
    if (problem.name === "AbortError") return true;
    report(problem, false);
    return false;
  }
}

async function start() {
  allowAsking();
  $("panels").ariaBusy = "true";
  if (!(await search())) return;
  const view = readView();
  if (!subjectsOf(view).length) writeView({ ...view, samples: served.samples?.slice(0, 1) ?? [] }, true);
  render(false);
}

listenToControls(change, move);
listenToSidebar(change, search);
for (const copy of document.querySelectorAll("[data-copies]")) {
  // Only a secure page may write to the clipboard. On any other, the text is left selected.
  copy.onclick = () => {
    getSelection().selectAllChildren($(copy.dataset.copies));
    navigator.clipboard?.writeText($(copy.dataset.copies).textContent);
  };
}
addEventListener("popstate", () => {
  located = null;
  render(false);
});
showView(readView(), served);
showChoices(readView(), []);
start();
