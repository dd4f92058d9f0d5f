// One side of a window. A place along it is counted in bins, which are all drawn equally wide.

import { basePairs, clamp, regionText } from "./regions.js";

export class Axis {
  // From the server: the chromosome's `length`, each bin's edges, and the places `first` to `last`
  // that hold `pixels` values.
  constructor({ chrom, length, starts, ends, first, last, pixels }) {
    Object.assign(this, { chrom, length, starts, ends, first, last, pixels, bins: starts.length });
  }

  // Beyond its ends, the axis continues in bins like its first.
  get outerBin() {
    return this.ends[0] - this.starts[0];
  }

  // On the edge between two bins, `side` -1 is the end of the one before.
  positionAt(place, side = 1) {
    const bin = clamp(side > 0 ? Math.floor(place) : Math.ceil(place) - 1, 0, this.bins - 1);
    const within = clamp(place - bin, 0, 1);
    return this.starts[bin] + within * (this.ends[bin] - this.starts[bin]) + (place - bin - within) * this.outerBin;
  }

  placeOf(position) {
    const bin = Math.max(0, this.starts.findLastIndex((start) => start <= position));
    const within = clamp((position - this.starts[bin]) / (this.ends[bin] - this.starts[bin]), 0, 1);
    const beyond = position - clamp(position, this.starts[0], this.ends.at(-1));
    return bin + within + beyond / this.outerBin;
  }

  between(from, to) {
    return { chrom: this.chrom, start: this.positionAt(from), end: this.positionAt(to, -1) };
  }

  pixel(index) {
    const placeOfEdge = (edge) => this.first + (edge * (this.last - this.first)) / this.pixels;
    return this.between(placeOfEdge(index), placeOfEdge(index + 1));
  }

  // A region as text, with the part that is not on the chromosome told apart.
  describe({ start, end }) {
    const on = { chrom: this.chrom, start: clamp(start, 0, this.length), end: clamp(end, 0, this.length) };
    const padding = Math.round(end - start - (on.end - on.start));
    if (on.start === on.end) return `padding beyond ${this.chrom}`;
    return regionText(on) + (padding ? ` with ${basePairs(padding)} of padding` : "");
  }

  get covered() {
    return this.between(this.first, this.last);
  }
}
