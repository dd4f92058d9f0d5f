// What the page can show of a window: how each is asked for, coloured and labelled.

const LOG_RATIO = { colours: "diverging", meaning: "ln(observed / expected)" };
const LOG_COUNT = { colours: "linear", meaning: "ln(1 + contacts)" };

// By the view's `transform`.
export const TRANSFORMS = {
  "": { label: "contacts", colours: "log" },
  oe: {
    label: "observed / expected",
    colours: "diverging",
    meaning: "log₂(observed / expected)",
    sent: JSON.stringify([{ step: "observed_over_expected" }, { step: "log", base: 2 }]),
    python: "[hicserve.transforms.ObservedOverExpected(), hicserve.transforms.Log(base=2)]",
  },
  akita: { label: "akita", ...LOG_RATIO },
  akita2: { label: "akita2", ...LOG_RATIO },
  orca: { label: "orca", ...LOG_RATIO, multipleOf: 250 },
  corigami: { label: "corigami", ...LOG_COUNT, raw: true },
};

// By the view's `recipe`. `files` are the view's fields that its function takes, in order.
export const RECIPES = {
  akita: { label: "Akita", ...LOG_RATIO, files: ["genome"] },
  akita2: { label: "Akita v2", ...LOG_RATIO, files: ["genome"] },
  orca: { label: "Orca, 1 Mb", ...LOG_RATIO, files: ["genome"] },
  corigami: { label: "C.Origami", ...LOG_COUNT, files: ["genome", "ctcf", "atac"] },
  epiphany: { label: "Epiphany", colours: "ratio", meaning: "observed / expected", files: ["tracks"] },
};

// Contacts are never negative, so such a file holds something else, as a predicted map may.
export function kindShown(view, maps) {
  const kind = kindOf(view);
  const signed = kind.colours === "log" && maps.some(({ values }) => values.some((value) => value < 0));
  return signed ? { ...kind, colours: "diverging", meaning: "value" } : kind;
}

// A link may also hold a list of steps, of which nothing is known.
export function kindOf({ recipe, transform }) {
  const [table, name] = recipe ? [RECIPES, recipe] : [TRANSFORMS, transform];
  return Object.hasOwn(table, name) ? table[name] : { label: name, colours: "diverging", meaning: "value", files: ["genome"] };
}
