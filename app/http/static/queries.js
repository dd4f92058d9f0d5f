// From a view to the request for it, from the reply to a map, and to code that fetches the same.

import { fetchMatrix, hasToken, matrixPath } from "./api.js";
import { roughLength } from "./regions.js";

const LOG_RATIO = [{ step: "observed_over_expected" }, { step: "log", base: 2 }];
const AKITA = { crop: 32, offset: 2 };
const USUAL_BINS = 640;
const MOST_BINS = 4096;

export const scaleKind = ({ transform }) => (!transform ? "log" : transform === "corigami" ? "linear" : "diverging");

export function buildQuery(view, info) {
  const lengths = [view.region, view.region2 || view.region].map((text) => roughLength(text, info.chromsizes));
  const longest = Math.max(...lengths);
  const automatic = info.resolutions.find((size) => longest / size <= USUAL_BINS) ?? info.resolutions.at(-1);
  const resolution = Number(view.resolution) || automatic;
  if (longest / resolution > MOST_BINS) {
    throw new Error(`That is over ${MOST_BINS} bins. Choose a smaller region or a coarser resolution.`);
  }
  const query = { sample: info.name, region: view.region };
  if (view.region2) query.region2 = view.region2;
  if (resolution) query.resolution = resolution;
  if (view.balance !== "weight") query.balance = view.balance;
  if (view.transform) query.transform = view.transform === "oe" ? JSON.stringify(LOG_RATIO) : view.transform;
  if (view.transform === "orca" && resolution) {
    Object.assign(query, { bins: 250 * Math.max(1, Math.round(longest / resolution / 250)), edge: "pad" });
  }
  return query;
}

export async function loadMap(query, signal) {
  let { manifest, values, npy } = await fetchMatrix(query, signal);
  const [chrom, start, end, , chrom2, start2, end2] = manifest.windows[0];
  const { resolution } = manifest.samples[query.sample];
  const fetched = [{ chrom, start, end }, { chrom: chrom2, start: start2, end: end2 }];
  let [height, width] = manifest.shape;
  let trim = 0;
  if (width === undefined) {
    [values, height] = unfold(values, AKITA.offset);
    [width, trim] = [height, AKITA.crop * resolution];
  }
  const exact = resolution && !["orca", "corigami"].includes(query.transform);
  const [rows, columns] = fetched.map((side, axis) => {
    const pixel = exact ? resolution : (side.end - side.start) / [height, width][axis];
    return { chrom: side.chrom, start: side.start + trim, end: side.end - trim, pixel };
  });
  return { values, height, width, rows, columns, fetched, resolution, npy, warnings: manifest.warnings };
}

// The symmetric matrix whose upper triangle, from diagonal `offset` on, is `vector`.
function unfold(vector, offset) {
  const side = (Math.sqrt(8 * vector.length + 1) - 1) / 2 + offset;
  const matrix = new Float32Array(side * side).fill(NaN);
  for (let i = 0, k = 0; i < side; i++) {
    for (let j = i + offset; j < side; j++) matrix[i * side + j] = matrix[j * side + i] = vector[k++];
  }
  return [matrix, side];
}

export function snippets(queries) {
  const base = new URL(".", location.href).href;
  const header = hasToken() ? ' -H "Authorization: Bearer $HICSERVE_TOKEN"' : "";
  const curl = queries.map((query, k) => `curl${header} -o matrix${k + 1}.npy '${base}${matrixPath(query)}'`);
  const calls = queries.map(({ sample, region, region2, ...options }, k) => {
    const literal = (value) => (value === "false" ? "False" : /^\[\{/.test(value) ? value : JSON.stringify(value));
    const named = Object.entries(options).map(([name, value]) => `${name}=${literal(value)}`);
    const given = [sample, region, region2].filter(Boolean).map((value) => JSON.stringify(value));
    return `matrix${k + 1} = client.fetch(${[...given, ...named].join(", ")})`;
  });
  const client = `client = hicserve.Client(${JSON.stringify(base.slice(0, -1))})`;
  const note = hasToken() ? "  # with HICSERVE_TOKEN set" : "";
  return { curl: curl.join("\n"), python: ["import hicserve", client + note, ...calls].join("\n") };
}

// The fullest of a few windows of about 500 bins on the longest chromosome.
export async function findGoodRegion(info, balance) {
  const [chrom, length] = Object.entries(info.chromsizes).reduce((a, b) => (b[1] > a[1] ? b : a));
  const bin = info.resolutions.find((size) => size >= 4000) ?? info.resolutions.at(-1);
  if (!bin || length <= 512 * bin) return chrom;
  const size = 500 * bin;
  const others = Object.entries(info.chromsizes).filter(([, other]) => other > size).slice(0, 24);
  for (const chroms of [[[chrom, length]], others]) {
    const fractions = chroms.length > 1 ? [0.6] : [0.2, 0.4, 0.6, 0.8];
    const regions = chroms.flatMap(([name, total]) => fractions.map((fraction) => {
      const start = Math.floor(((total - size) * fraction) / bin) * bin;
      return `${name}:${start}-${start + size}`;
    }));
    const scores = await Promise.all(regions.map(async (region) => {
      const query = { sample: info.name, region, resolution: bin, balance };
      const { values } = await fetchMatrix(query).catch(() => ({ values: [] }));
      return values.reduce((score, value) => score + (value > 0), 0);
    }));
    if (Math.max(...scores) > 0) return regions[scores.indexOf(Math.max(...scores))];
  }
  return `${chrom}:0-${size}`;
}
