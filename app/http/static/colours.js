// Colour scales. They match those of the server's PNG images.

const CONTACTS = [[255, 255, 255], [255, 214, 130], [245, 130, 50], [208, 2, 27], [110, 0, 20], [0, 0, 0]];
const RATIOS = [[33, 70, 170], [130, 170, 230], [255, 255, 255], [240, 140, 115], [175, 10, 35]];
const MASKED = [190, 190, 190];
const ABSENT = [238, 238, 238];

// For each kind of scale: from a value to where it lies, back again, and whether 0 is the middle.
const same = (value) => value;
const KINDS = {
  log: [(value) => Math.log10(Math.max(value, 0)), (place) => 10 ** place, false],
  linear: [same, same, false],
  diverging: [same, same, true],
  ratio: [(value) => Math.log2(Math.max(value, 0)), (place) => 2 ** place, true],
};

// One scale for all panels, so that samples can be compared.
export function fitScale(matrices, kind) {
  const [placeOf, valueOf, centred] = KINDS[kind];
  const sample = [];
  for (const values of matrices) {
    // An odd step, so that it does not walk down a single column.
    for (let k = 0; k < values.length; k += Math.ceil(values.length / 50000) | 1) {
      const place = placeOf(values[k]);
      if (Number.isFinite(place)) sample.push(centred ? Math.abs(place) : place);
    }
  }
  const sorted = Float64Array.from(sample).sort();
  const quantile = (q) => sorted[Math.floor(q * (sorted.length - 1))] ?? 0;
  let [low, high] = [quantile(0.01) - (kind === "log" ? 0.3 : 0), quantile(0.999)];
  if (centred) [low, high] = [-quantile(0.99) || -1, quantile(0.99) || 1];
  if (!(high > low)) high = low + 1;

  const stops = centred ? RATIOS : CONTACTS;
  const ramp = Array.from({ length: 256 }, (_, shade) => {
    const place = (shade / 255) * (stops.length - 1);
    const k = Math.min(Math.floor(place), stops.length - 2);
    return stops[k].map((channel, c) => channel + (stops[k + 1][c] - channel) * (place - k));
  });
  return {
    ramp,
    valueAt: (fraction) => valueOf(low + fraction * (high - low)),
    colour(value) {
      if (value === undefined) return ABSENT;
      if (Number.isNaN(value)) return MASKED;
      return ramp[Math.round(255 * Math.min(1, Math.max(0, (placeOf(value) - low) / (high - low))))];
    },
  };
}

export function paint(canvas, height, width, colourAt) {
  const image = new ImageData(width, height);
  const { data } = image;
  for (let i = 0, k = 0; i < height; i++) {
    for (let j = 0; j < width; j++) {
      const colour = colourAt(i, j);
      data[k++] = colour[0];
      data[k++] = colour[1];
      data[k++] = colour[2];
      data[k++] = 255;
    }
  }
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
}
