// Colour scales. They match those of the server's PNG images.

const CONTACTS = [[255, 255, 255], [255, 214, 130], [245, 130, 50], [208, 2, 27], [110, 0, 20], [0, 0, 0]];
const RATIOS = [[33, 70, 170], [130, 170, 230], [255, 255, 255], [240, 140, 115], [175, 10, 35]];
const MASKED = [190, 190, 190];

// One scale for all panels, so that samples can be compared. `kind` is log, linear or diverging.
export function fitScale(matrices, kind) {
  const shown = kind === "log" ? (value) => Math.log10(Math.max(value, 0)) : (value) => value;
  const sample = [];
  for (const values of matrices) {
    // An odd step, so that it does not walk down a single column.
    for (let k = 0; k < values.length; k += Math.ceil(values.length / 50000) | 1) {
      const value = shown(values[k]);
      if (Number.isFinite(value)) sample.push(kind === "diverging" ? Math.abs(value) : value);
    }
  }
  const sorted = Float64Array.from(sample).sort();
  const quantile = (q) => sorted[Math.floor(q * (sorted.length - 1))] ?? 0;
  let [low, high] = [quantile(0.01) - (kind === "log" ? 0.3 : 0), quantile(0.999)];
  if (kind === "diverging") [low, high] = [-quantile(0.99) || -1, quantile(0.99) || 1];
  if (!(high > low)) high = low + 1;

  const stops = kind === "diverging" ? RATIOS : CONTACTS;
  const ramp = Array.from({ length: 256 }, (_, shade) => {
    const place = (shade / 255) * (stops.length - 1);
    const k = Math.min(Math.floor(place), stops.length - 2);
    return stops[k].map((channel, c) => channel + (stops[k + 1][c] - channel) * (place - k));
  });
  return {
    ramp,
    valueAt: (fraction) => (kind === "log" ? (x) => 10 ** x : (x) => x)(low + fraction * (high - low)),
    colour(value) {
      if (Number.isNaN(value)) return MASKED;
      return ramp[Math.round(255 * Math.min(1, Math.max(0, (shown(value) - low) / (high - low))))];
    },
  };
}

export function paint(width, height, colourAt) {
  const image = new ImageData(width, height);
  for (let k = 0; k < width * height; k++) {
    const [red, green, blue] = colourAt(k);
    image.data[4 * k] = red;
    image.data[4 * k + 1] = green;
    image.data[4 * k + 2] = blue;
    image.data[4 * k + 3] = 255;
  }
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
