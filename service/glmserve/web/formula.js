// The little that the page knows of formulas. The service parses them.

const TOKEN = /`((?:[^`\\]|\\[^])*)`|([\p{L}\p{M}\p{N}_.]+)(\s*\()?|~/gu;

export const inFormula = (name) =>
  /^[A-Za-z]\w*$/.test(name) ? name : `\`${name.replace(/[`\\]/g, "\\$&")}\``;

/** The names in a piece of a formula, without those of functions. */
export const namesIn = (text) =>
  [...text.matchAll(TOKEN)]
    .filter(([whole, , , call]) => whole !== "~" && !call)
    .map(([, quoted, plain]) => plain ?? quoted.replace(/\\([`\\])/g, "$1"));

/** The columns in a fit's terms. A term that is one column spells it without backticks. */
export function namesInTerms({ model, terms }, columns) {
  const written = namesIn(model.formula);
  const tokens = new Set(terms.flatMap(namesIn));
  const isUsed = (name) =>
    tokens.has(name) || (inFormula(name) !== name && terms.some((term) => term.includes(name)));
  const response = namesIn(responseOf(model.formula));
  const named = [...written, ...(written.includes(".") ? columns : [])];
  return [...new Set(named)].filter((name) => !response.includes(name) && isUsed(name));
}

export function responseOf(formula) {
  const tilde = [...formula.matchAll(TOKEN)].find(([whole]) => whole === "~");
  return formula.slice(0, tilde?.index ?? 0).trim();
}

/** A first model for data never seen: the last numeric column on the first. */
export function firstGuess(columns) {
  const usable = columns.filter((column) => !column.problem);
  const numbers = usable.filter((column) => column.type === "number");
  const response = numbers.find((column) => column.name === "y") ?? numbers.at(-1);
  if (!response) return { formula: "" };
  const input = [...numbers, ...usable.filter((column) => column.n_levels < 20)].find(
    (each) => each !== response,
  );
  return { formula: `${inFormula(response.name)} ~ ${input ? inFormula(input.name) : 1}` };
}
