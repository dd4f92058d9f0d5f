// The API reference, drawn from openapi.json. Each route has a form that sends a request to it.

import { getJson, queryText, send } from "./api.js";
import { $, button, element, showProblem } from "./dom.js";
import { withCommas } from "./regions.js";
import { allowAsking } from "./token.js";

const LONGEST_TEXT = 20000;
const BOUNDS = { minimum: "≥", exclusiveMinimum: ">", maximum: "≤", exclusiveMaximum: "<" };

const link = (text, href) => Object.assign(element("a", text), { href });
const joined = (lists, word) => lists.flatMap((list, k) => (k ? [word, ...list] : list));
const article = (id, ...children) => Object.assign(element("article", ...children), { id });

// A description's first paragraph. Those after it are about the Python class.
function prose(text = "") {
  return text.split("\n\n")[0].split(/`+/).map((part, k) => (k % 2 ? element("code", part) : part));
}

// What a schema allows, as texts and links.
function typeOf(schema) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").at(-1);
    return [link(name, `#${name}`)];
  }
  const forms = (schema.anyOf ?? schema.oneOf)?.filter(({ type }) => type !== "null");
  if (forms) {
    // Of several forms of list, the last is the most general.
    const lists = forms.filter(({ items }) => items);
    return joined(forms.filter((form) => !form.items || form === lists.at(-1)).map(typeOf), " | ");
  }
  if (schema.enum || "const" in schema) return [(schema.enum ?? [schema.const]).map((value) => JSON.stringify(value)).join(" | ")];
  if (schema.prefixItems) return ["[", ...joined(schema.prefixItems.map(typeOf), ", "), "]"];
  if (schema.items) return ["[", ...typeOf(schema.items), ", …]"];
  if (typeof schema.additionalProperties === "object") return ["{name: ", ...typeOf(schema.additionalProperties), "}"];
  const bounds = Object.keys(BOUNDS).filter((key) => Math.abs(schema[key]) < 2 ** 31).map((key) => ` ${BOUNDS[key]} ${schema[key]}`);
  return [[schema.type ?? "any"].flat().join(" | ") + bounds.join(",")];
}

function field(name, schema, description, required, input) {
  const usual = schema.default === undefined || schema.default === null ? "" : `; by default ${JSON.stringify(schema.default)}`;
  return element(input ? "label.field" : "div.field",
    element("span", element("code", name), required && element("small", "required")),
    element("span", ...prose(description), element("span.type", ...typeOf(schema), usual)),
    input);
}

const fieldsOf = ({ properties = {}, required = [] }) =>
  Object.entries(properties).map(([name, schema]) => field(name, schema, schema.description, required.includes(name)));

function route({ id, path, method, operation }, schemas) {
  const parameters = (operation.parameters ?? []).map((parameter) => {
    const value = parameter.example ?? (parameter.required ? parameter.schema.examples?.[0] : "") ?? "";
    return { ...parameter, input: Object.assign(element("input"), { value, spellcheck: false }) };
  });
  const body = operation.requestBody?.content["application/json"];
  const examples = Object.entries(body?.examples ?? {}).map(([name, { value }]) => [name, exampleText(value)]);
  const editor = body && Object.assign(element("textarea"), { ariaLabel: "Body", rows: 7, spellcheck: false, value: examples[0]?.[1] ?? "{}" });
  const results = Object.entries(operation.responses["200"].content ?? {})
    .map(([type, { schema }]) => [element("code", type), ...(schema?.$ref || schema?.items ? [" ", ...typeOf(schema)] : [])]);
  const reply = element("div.reply");
  const form = element("form",
    ...parameters.map(({ name, schema, description, required, input }) => field(name, schema, description, required, input)),
    ...(body ? fieldsOf(schemas[body.schema.$ref.split("/").at(-1)]) : []),
    results.length > 0 && element("p", "It answers with ", ...joined(results, ", or "), "."),
    editor,
    element("div.buttons", element("button.primary", "Send"),
      ...(examples.length > 1 ? examples : []).map(([name, text]) => button(`Example: ${name}`, () => (editor.value = text)))));
  form.onsubmit = async (event) => {
    event.preventDefault();
    allowAsking();
    const given = parameters.filter(({ input }) => input.value);
    const filled = path.slice(1).replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(given.find((p) => p.name === name)?.input.value ?? ""));
    const query = queryText(given.filter((p) => p.in === "query").map(({ name, input }) => [name, input.value]));
    const target = filled + (query && `?${query}`);
    const shown = await send(target, { body: editor?.value }).then(describeReply).catch((problem) => [element("p.problem", problem.title ?? problem.message)]);
    reply.replaceChildren(element("pre", `${method} /${target}`), ...shown);
  };
  return article(id, element("h3", element("span.method", method), path), element("p", ...prose(operation.description)), form, reply);
}

// One line for each member.
const exampleText = (value) => `{\n${Object.entries(value).map((pair) => `  ${pair.map((part) => JSON.stringify(part)).join(": ")}`).join(",\n")}\n}`;

async function describeReply(reply) {
  const blob = await reply.blob();
  const manifest = reply.headers.get("hicserve-manifest");
  const url = URL.createObjectURL(blob);
  const status = element(reply.ok ? "p" : "p.problem", `Status ${reply.status}, ${blob.type}, ${withCommas(blob.size)} bytes. `,
    Object.assign(link("Save", url), { download: `result.${blob.type.match(/np[yz]|png|json/)?.[0] ?? "txt"}` }));
  const text = /json|^text/.test(blob.type) && (await blob.slice(0, LONGEST_TEXT).text()) + (blob.size > LONGEST_TEXT ? "…" : "");
  return [
    status,
    manifest && element("pre", `hicserve-manifest: ${manifest}`),
    text && element("pre", text),
    blob.type === "image/png" && Object.assign(element("img"), { src: url, alt: "The image in the reply" }),
  ].filter(Boolean);
}

function draw({ info, paths, components: { schemas } }) {
  const groups = new Map();
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      const tag = operation.tags?.[0] ?? "other";
      groups.set(tag, [...(groups.get(tag) ?? []), { id: operation.operationId, path, method: method.toUpperCase(), operation }]);
    }
  }
  const contents = (title, links) => element("section", element("h2", title), ...links);
  $("contents").replaceChildren(
    ...[...groups].map(([tag, routes]) => contents(tag, routes.map(({ id, method, path }) => link(element("span", element("small", method), path), `#${id}`)))),
    contents("objects", [link("Steps, inputs and replies", "#objects")]));
  $("reference").replaceChildren(
    element("h2", `HTTP API, version ${info.version}`),
    element("p", `${info.summary} A request that is refused, or fails, is answered with a `, link("Problem", "#Problem"),
      ". The same reference for programs is at ", element("code", "/openapi.json"), "."),
    ...[...groups].flatMap(([tag, routes]) => [element("h2", tag), ...routes.map((each) => route(each, schemas))]),
    Object.assign(element("h2", "objects"), { id: "objects" }),
    ...Object.entries(schemas).map(([name, schema]) =>
      article(name, element("h3", name), element("p", ...prose(schema.description)), ...fieldsOf(schema))));
  $(location.hash.slice(1))?.scrollIntoView();
}

async function start() {
  allowAsking();
  showProblem($("error"), null);
  await getJson("openapi.json").then(draw).catch((problem) => showProblem($("error"), problem, start));
}

start();
