// One sample's figure: its heatmap, axes, colour bar, strips and pointer.

import { paint } from "./colours.js";
import { $, element, showProblem } from "./dom.js";
import { fractionsIn, listenForMoves } from "./gestures.js";
import { factsOf, fileName, meaningOf, short } from "./labels.js";
import { clamp, ticks } from "./regions.js";
import { drawStrip, stripEnd } from "./strips.js";

const percent = (fraction) => `${100 * fraction}%`;

export class Panel {
  // `actions` has `move`, as `listenForMoves` takes it, `close` and `retry`.
  constructor(name, actions) {
    this.element = $("panel").content.firstElementChild.cloneNode(true);
    this.part = (name) => this.element.querySelector(`.${name}`);
    this.retry = actions.retry;
    this.part("name").textContent = name;
    Object.assign(this.part("close"), { ariaLabel: `Close ${name}`, onclick: actions.close });
    this.part("download").onclick = () => this.download();
    listenForMoves(this.part("map"), actions.move, (down, across) => this.preview(down, across));
    this.part("plot").onpointermove = (event) => this.point(event);
    this.part("plot").onpointerleave = () => (this.part("cursor").hidden = true);
    new ResizeObserver(() => requestAnimationFrame(() => this.label())).observe(this.element);
  }

  show({ map, strips, warnings }, scale, kind, view) {
    const { columns } = map;
    // A recipe's inputs may reach beyond its window, and its target may not fill it.
    const reach = strips.filter((strip) => strip.values && !strip.query).flatMap((strip) => [strip.start, stripEnd(strip)]);
    const places = [0, columns.bins, ...reach.map((position) => columns.placeOf(position))];
    Object.assign(this, { map, view, from: Math.min(...places), to: Math.max(...places) });
    this.clear(null, false);

    const box = this.part("box");
    box.style.marginLeft = percent(this.across(columns.first));
    box.style.width = percent(this.across(columns.last) - this.across(columns.first));
    box.style.aspectRatio = clamp(map.width / map.height, 0.5, 4);
    this.part("map").ariaLabel = `Contact map of ${map.query.sample}, ${map.height} by ${map.width}`;
    paint(this.part("values"), map.height, map.width, (i, j) => scale.colour(map.valueAt(i, j)));
    paint(this.part("ramp"), 256, 1, (i) => scale.ramp[255 - i]);
    this.fill("shades", meaningOf(kind, map), [0, 0.25, 0.5, 0.75, 1].map((at) => [1 - at, short(scale.valueAt(at))]));
    this.strips = strips.map((strip) => drawStrip(strip, columns, this.from, this.to));
    this.element.style.setProperty("--strips", strips.length);
    this.part("strips").replaceChildren(...this.strips.map((strip) => strip.element));
    this.part("facts").replaceChildren(...factsOf(map).map(({ text, mark }) => element(mark ? `li.${mark}` : "li", text)));
    this.part("warnings").replaceChildren(...[...new Set(warnings)].map((text) => element("p.warning", text)));
    this.preview(0, 0);
    this.label();
  }

  // Take the map away, and show the problem, if there is one, in its place.
  clear(problem = null, empty = true) {
    if (empty) this.map = null;
    showProblem(this.part("problem"), problem, this.retry);
    for (const name of ["plot", "download", "facts", "warnings", "readout"]) this.part(name).hidden = empty;
    this.part("progress").hidden = this.part("cursor").hidden = true;
    this.part("readout").textContent = "";
  }

  showProgress({ label, done, total }) {
    const bar = Object.assign(element("progress"), total ? { max: total, value: done } : {});
    this.part("progress").replaceChildren(element("label", label, bar));
    this.part("progress").hidden = false;
  }

  across(place) {
    return (place - this.from) / (this.to - this.from);
  }

  // The axes, with as many ticks as there is room for.
  label() {
    const { map } = this;
    if (!map) return;
    const { rows, columns } = map;
    const box = this.part("box");
    let down;
    if (map.form === "stripes") {
      const deepest = map.height * columns.outerBin;
      down = ticks(0, deepest, box.clientHeight / 40).map(([distance, text]) => [1 - distance / deepest, text]);
    } else {
      const { start, end } = rows.covered;
      down = ticks(start, end, Math.max(2, box.clientHeight / 60))
        .map(([position, text]) => [(rows.placeOf(position) - rows.first) / (rows.last - rows.first), text]);
    }
    this.fill("rows", map.form === "stripes" ? "distance" : titleOf(rows), spaced(down, 14 / box.clientHeight));

    const room = this.part("columns").clientWidth;
    const { start, end } = columns.between(this.from, this.to);
    const along = ticks(Math.max(0, start), end, Math.max(2, room / 70)).map(([position, text]) => [this.across(columns.placeOf(position)), text]);
    this.fill("columns", titleOf(columns), spaced(along, (7 * longest(along) + 4) / room));
    // Smoothing keeps thin lines of a map that is shrunk, and would blur one that is enlarged.
    this.part("values").classList.toggle("enlarged", map.width <= box.clientWidth * devicePixelRatio);
  }

  // An axis's title, and its ticks: a fraction of the way along, and a text. It makes room for them.
  fill(name, title, marks) {
    const made = marks.map(([fraction, text]) => {
      const mark = element("span.tick", text);
      mark.style.setProperty("--at", percent(fraction));
      return mark;
    });
    this.part(name).replaceChildren(element("span.title", title), ...made);
    this.element.style.setProperty(`--${name}`, `${Math.max(5, longest(marks))}ch`);
  }

  // A view on the diagonal is dragged along it.
  preview(down, across) {
    const [y, x] = this.view.region2 ? [down, across] : [(down + across) / 2, (down + across) / 2];
    this.part("values").style.translate = `${percent(x)} ${percent(this.map?.form === "stripes" ? 0 : y)}`;
  }

  point(event) {
    const { map } = this;
    if (!map) return;
    const inside = (fractions) => fractions.every((fraction) => fraction >= 0 && fraction < 1);
    const [, along] = fractionsIn(this.part("columns"), event);
    const onMap = fractionsIn(this.part("map"), event);
    let text = this.strips.find(({ picture }) => picture && inside(fractionsIn(picture, event)))?.describe(along) ?? "";
    if (inside(onMap)) {
      const [i, j] = [Math.floor(onMap[0] * map.height), Math.floor(onMap[1] * map.width)];
      const [down, across] = map.regionsAt(i, j);
      text = `${map.rows.describe(down)} × ${map.columns.describe(across)}: ${short(map.valueAt(i, j), 4)}`;
    }
    this.part("readout").textContent = text;
    this.part("cursor").hidden = !text || !this.strips.length;
    this.part("cursor").style.left = percent(along);
  }

  download() {
    const href = URL.createObjectURL(new Blob([this.map.npy]));
    Object.assign(element("a"), { href, download: fileName(this.map, this.view) }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }
}

const titleOf = ({ chrom }) => (chrom.length <= 2 ? `chromosome ${chrom}` : chrom);
const longest = (marks) => Math.max(0, ...marks.map(([, text]) => text.length));

// Among bins of variable size, round positions may fall close together.
function spaced(marks, gap) {
  let last = Infinity;
  return marks.filter(([at]) => Math.abs(at - last) >= gap && (last = at) === at);
}
