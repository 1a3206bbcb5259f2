/** What a search matches. */

/** @import { Profile } from "../data/profile.js" */

/** @param {string} text */
export function escaped(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/** Null for text that is no regular expression. @param {string} source @param {string} options */
function compiled(source, options) {
  try {
    return new RegExp(source, options);
  } catch {
    return null;
  }
}

/**
 * A name as it is shown, such as `operator||`, stands for itself, and so does text that is no
 * regular expression. One in brackets is a module's code, as with `--focus`. Case matters only if
 * the text has a capital.
 * @param {Profile} profile
 * @param {string} text
 */
export function compileSearch({ functions }, text) {
  const options = /[A-Z]/.test(text) ? "" : "i";
  const isBracketed = /^\[[^[\]]+\]$/.test(text);
  const expression = isBracketed ? null : compiled(text, options);
  const isPartOfName = text.includes("[") || expression?.test("");
  const isName = functions.some(({ name }) => (isPartOfName ? name.includes(text) : name === text));
  const plain = isBracketed ? `${escaped(text.slice(0, -1))}(\\+0x\\w+)?]` : escaped(text);
  const pattern = (!isName && expression) || new RegExp(plain, options);
  // Part of a signature, such as `f(char*)`, is a valid expression that does not match itself.
  const flags = Uint8Array.from(functions, ({ name, module }) =>
    Number(pattern.test(name) || name.includes(text) || (isBracketed && module.name === text)),
  );
  return { literal: pattern !== expression && text !== escaped(text), flags };
}
