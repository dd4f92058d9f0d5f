// Where to look first in a sample.

import { getArrays, getJson, queryText } from "./api.js";
import { regionText } from "./regions.js";

const BINS = 500;

// The fullest of a few windows on the longest chromosome or, if those are empty, on others.
export async function findFirstRegion(sample, info, signal) {
  const chromosomes = Object.entries(info.chromsizes);
  const [chrom, length] = chromosomes.reduce((a, b) => (b[1] > a[1] ? b : a));
  const resolution = info.resolutions.find((size) => size >= 4000) ?? info.resolutions.at(-1);
  const bin = resolution ?? (await getJson("page/region", { sample, region: chrom }, { signal })).mean_bin;
  const size = BINS * bin;
  if (length <= 512 * bin) return chrom;

  const at = ([name, total], fraction) => {
    const start = Math.floor(((total - size) * fraction) / bin) * bin;
    return regionText({ chrom: name, start, end: start + size });
  };
  const score = async (region) => {
    const query = { sample, region, balance: info.weights.includes("weight"), ...(resolution && { resolution }) };
    const { arrays } = await getArrays(`v1/matrix?${queryText(query)}`, { signal });
    return arrays[0].values.reduce((count, value) => count + (value > 0), 0);
  };
  const onLongest = [0.2, 0.4, 0.6, 0.8].map((fraction) => at([chrom, length], fraction));
  const onOthers = chromosomes.filter(([, total]) => total > size).slice(0, 24).map((other) => at(other, 0.6));
  // Bins of variable size may crowd into one window, which is then too large to fetch on a guess.
  for (const regions of resolution ? [onLongest, onOthers] : []) {
    const scores = await Promise.all(regions.map((region) => score(region).catch(() => 0)));
    if (Math.max(...scores) > 0) return regions[scores.indexOf(Math.max(...scores))];
  }
  return onLongest[1];
}
