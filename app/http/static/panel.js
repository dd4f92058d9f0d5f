// One sample's heatmap, with its axes, colour bar and pointer.

import { paint } from "./colours.js";
import { basePairs, ticks, withCommas } from "./regions.js";

const MARGIN = { left: 62, top: 26, right: 72, bottom: 6 };
const KEYS = {
  ArrowLeft: { shift: -0.25 }, ArrowUp: { shift: -0.25 }, ArrowRight: { shift: 0.25 }, ArrowDown: { shift: 0.25 },
  "+": { scale: 0.5 }, "=": { scale: 0.5 }, "-": { scale: 2 },
};

function short(value, digits = 2) {
  const tiny = value !== 0 && Math.abs(value) < 1e-3;
  return tiny ? value.toExponential(digits - 1) : String(+value.toPrecision(digits));
}

export class Panel {
  // `onMove(rows, columns)` is given a move for each axis, as `moved` takes it.
  constructor(name, onMove) {
    this.name = name;
    this.element = document.getElementById("panel").content.firstElementChild.cloneNode(true);
    this.part = (selector) => this.element.querySelector(selector);
    this.canvas = this.part("canvas");
    this.part(".name").textContent = name;
    this.part(".download").onclick = () => this.download();
    this.listen(onMove);
    new ResizeObserver(() => requestAnimationFrame(() => this.draw())).observe(this.element);
  }

  // `map` holds values, height, width, rows, columns, warnings and npy.
  show(map, scale) {
    Object.assign(this, { map, scale });
    this.image = paint(map.width, map.height, (k) => scale.colour(map.values[k]));
    this.canvas.setAttribute("aria-label", `Contact map of ${this.name}, ${map.height} by ${map.width}`);
    this.say("", map.warnings.join(" "));
    this.draw();
  }

  fail(message) {
    this.map = null;
    this.say(message, "");
  }

  say(problem, warning) {
    for (const [selector, text] of [[".problem", problem], [".warning", warning], [".readout", ""]]) {
      this.part(selector).textContent = text;
      this.part(selector).hidden = !text && selector !== ".readout";
    }
    this.canvas.hidden = this.part(".download").hidden = Boolean(problem);
  }

  draw(dx = 0, dy = 0) {
    const { map, canvas } = this;
    if (!map || !canvas.clientWidth) return;
    const room = canvas.clientWidth - MARGIN.left - MARGIN.right;
    const aspect = Math.min(4, Math.max(0.25, map.height / map.width));
    const [x, y, w, h] = (this.box = [MARGIN.left, MARGIN.top, room / Math.max(1, aspect), room * Math.min(1, aspect)]);
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = (y + h + MARGIN.bottom) * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);

    pen.save();
    pen.rect(x, y, w, h);
    pen.clip();
    pen.imageSmoothingEnabled = map.width > w * devicePixelRatio;
    pen.imageSmoothingQuality = "high";
    pen.drawImage(this.image, x + dx, y + dy, w, h);
    pen.restore();
    pen.drawImage(paint(1, 256, (k) => this.scale.ramp[255 - k]), x + w + 10, y, 12, h);
    pen.strokeStyle = pen.fillStyle = "#555";
    pen.lineWidth = 0.5;
    pen.strokeRect(x, y, w, h);
    pen.strokeRect(x + w + 10, y, 12, h);

    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    for (const fraction of [0, 0.25, 0.5, 0.75, 1]) {
      pen.fillText(short(this.scale.valueAt(fraction)), x + w + 26, y + h * (1 - fraction));
    }
    const along = ({ start, end }, length, gap) =>
      ticks(start, end, Math.max(2, length / gap)).map((bp) => [basePairs(bp), ((bp - start) / (end - start)) * length]);
    pen.textAlign = "center";
    for (const [label, offset] of along(map.columns, w, 70)) {
      pen.fillRect(x + offset, y - 4, 1, 4);
      pen.fillText(label, x + offset, y - 12);
    }
    pen.textAlign = "right";
    for (const [label, offset] of along(map.rows, h, 70)) {
      pen.fillRect(x - 4, y + offset, 4, 1);
      pen.fillText(label, x - 7, y + offset);
    }
  }

  // Where the pointer is within the map, from 0 to 1: down, then across.
  locate(event) {
    const [x, y, w, h] = this.box;
    return [(event.offsetY - y) / h, (event.offsetX - x) / w];
  }

  describe([down, across]) {
    const { map } = this;
    if (Math.min(down, across) < 0 || Math.max(down, across) >= 1) return "";
    const [i, j] = [Math.floor(down * map.height), Math.floor(across * map.width)];
    const place = ({ chrom, start, pixel }, index) => `${chrom}:${withCommas(start + index * pixel)}`;
    const value = map.values[i * map.width + j];
    const text = Number.isNaN(value) ? "masked" : Number.isInteger(value) ? value : short(value, 4);
    return `${place(map.rows, i)} × ${place(map.columns, j)}: ${text}`;
  }

  listen(onMove) {
    const { canvas } = this;
    let grabbed = null;
    let lastWheel = 0;
    const dragged = (event) => this.locate(event).map((now, axis) => now - grabbed[axis]);
    canvas.onpointerdown = (event) => {
      if (!this.map) return;
      grabbed = this.locate(event);
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!this.map) return;
      this.part(".readout").textContent = this.describe(this.locate(event));
      if (grabbed) this.draw(dragged(event)[1] * this.box[2], dragged(event)[0] * this.box[3]);
    };
    canvas.onpointerup = (event) => {
      const [down, across] = grabbed ? dragged(event) : [0, 0];
      grabbed = null;
      if (Math.hypot(down, across) > 0.01) onMove({ shift: -down }, { shift: -across });
      else this.draw();
    };
    canvas.onwheel = (event) => {
      if (!this.map) return;
      event.preventDefault();
      if (event.timeStamp - lastWheel < 120 || !event.deltaY) return;
      lastWheel = event.timeStamp;
      onMove(...this.locate(event).map((anchor) => ({ anchor, scale: event.deltaY > 0 ? 1.5 : 1 / 1.5 })));
    };
    canvas.onkeydown = (event) => {
      const move = KEYS[event.key];
      if (!move || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      const vertical = /Up|Down/.test(event.key);
      if (move.scale) onMove(move, move);
      else onMove(vertical ? move : null, vertical ? null : move);
    };
  }

  download() {
    const href = URL.createObjectURL(new Blob([this.map.npy]));
    Object.assign(document.createElement("a"), { href, download: `${this.name}.npy` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }
}
