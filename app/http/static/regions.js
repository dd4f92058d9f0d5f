// Regions as the page writes and moves them.

export const withCommas = (number) => Math.round(number).toLocaleString("en-US");
export const regionText = ({ chrom, start, end }) => `${chrom}:${withCommas(start)}-${withCommas(end)}`;

export function basePairs(count) {
  const [unit, size] = count >= 1e6 ? ["Mb", 1e6] : count >= 1e3 ? ["kb", 1e3] : ["bp", 1];
  return `${+(count / size).toFixed(3)} ${unit}`;
}

// The length of a typed region, to choose a resolution by. The server does the real parsing.
export function roughLength(text, chromsizes) {
  const bare = (name) => name.trim().toLowerCase().replace(/^chr/, "");
  const lengthOf = (name) => Object.entries(chromsizes).find(([c]) => bare(c) === bare(name))?.[1];
  const [, chrom, start, end] = text.match(/^(.*):([^-]+)-(.*)$/) ?? [];
  const number = (part) => {
    const power = "kmg".indexOf(part.match(/[kmg]/i)?.[0].toLowerCase() ?? "-") + 1;
    return parseFloat(part.replaceAll(",", "")) * 1000 ** power;
  };
  return lengthOf(text) ?? ((chrom && (end.trim() ? number(end) : lengthOf(chrom)) - number(start)) || 0);
}

// Scale a region about the point at `anchor` (0 to 1), and shift it by `shift` of its length.
export function moved(region, { scale = 1, anchor = 0.5, shift = 0 }, chromLength, bin) {
  const length = region.end - region.start;
  const size = Math.min(chromLength, Math.max(8, Math.round((length * scale) / bin)) * bin);
  const wanted = region.start + anchor * (length - size) + shift * length;
  const last = Math.ceil((chromLength - size) / bin) * bin;
  const start = Math.max(0, Math.min(last, Math.round(wanted / bin) * bin));
  return { chrom: region.chrom, start, end: Math.min(start + size, chromLength) };
}

export function ticks(start, end, most) {
  const rough = (end - start) / most;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= rough);
  const first = Math.ceil(start / step);
  return Array.from({ length: Math.floor(end / step) - first + 1 }, (_, k) => (first + k) * step);
}
