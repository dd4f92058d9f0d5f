// The lists of samples and tracks, and the search that narrows them.

import { getJson } from "./api.js";
import { $, element } from "./dom.js";
import { readView } from "./view.js";

const LISTED = 200;
let searching = new AbortController();

export function listenToSidebar(change, onSearch) {
  for (const list of ["samples", "tracks"]) {
    $(list).onchange = ({ target }) => {
      const others = readView()[list].filter((name) => name !== target.value);
      change({ [list]: target.checked ? [...others, target.value] : others });
    };
  }
  $("merge").onclick = () => {
    const { samples, merged } = readView();
    change({ samples: [], merged: [...merged, samples] });
  };
  $("search").oninput = onSearch;
}

// Fills the lists. It gives the names of the samples found, and of all genomes and tracks.
export async function listFiles() {
  searching.abort();
  const options = { signal: (searching = new AbortController()).signal };
  const search = $("search").value.trim();
  const [page, genomes, tracks] = await Promise.all([
    getJson("v1/samples", { search, limit: LISTED, brief: true }, options),
    getJson("v1/genomes", { brief: true }, options),
    getJson("v1/tracks", { brief: true }, options),
  ]);
  const stem = search.toLowerCase().replace(/\.(bw|bigwig)$/, "");
  const found = tracks.filter(({ name }) => name.toLowerCase().includes(stem));
  fillList("samples", page.samples, page.next_offset !== null);
  fillList("tracks", found.slice(0, LISTED), found.length > LISTED);
  $("tracks").parentElement.hidden = !tracks.length;
  showTicks(readView());
  const names = (files) => files.filter((file) => file.readable).map((file) => file.name);
  return { samples: names(page.samples), genomes: names(genomes), tracks: names(tracks) };
}

export function showTicks(view) {
  for (const list of ["samples", "tracks"]) {
    for (const box of $(list).querySelectorAll("input")) box.checked = view[list].includes(box.value);
  }
  $("merge").hidden = view.samples.length < 2;
}

function fillList(id, files, more) {
  const items = files.map(({ name, format, readable, problems }) => {
    const box = Object.assign(element("input"), { type: "checkbox", value: name, disabled: !readable });
    const label = element("label", box, element("span", name, format === "merged" && element("small", " merged")));
    return element("li", label, problems.length > 0 && element("details", element("summary", "cannot be read"), problems.join(" ")));
  });
  const note = files.length ? more && "Search to see more." : "None found.";
  $(id).replaceChildren(...items, ...(note ? [element("li.hint", note)] : []));
}
