/** Builds the page from nodes and text, never from markup. */

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, unknown>} [attributes] A class, or attributes and `on…` listeners.
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  const all = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(all)) {
    if (typeof value === "function") {
      element.addEventListener(name.slice("on".length), (event) => value(event));
    } else if (value !== undefined && value !== "") element.setAttribute(name, String(value));
  }
  element.append(...present(children));
  return element;
}

/** @param {(Child | Child[])[]} children */
function present(children) {
  return /** @type {(Node | string)[]} */ (children.flat().filter(Boolean));
}

/**
 * Replaces an element's content. The keyboard's focus passes to the control of the same `data-id`.
 * @param {HTMLElement} element
 * @param {...(Child | Child[])} children
 */
export function fill(element, ...children) {
  const active = document.activeElement;
  const id = element.contains(active) && active?.getAttribute("data-id");
  element.replaceChildren(...present(children));
  const successor = id && element.querySelector(`[data-id="${CSS.escape(id)}"]`);
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/** Gives the keyboard to the view that is shown. */
export function focusView() {
  const element = /** @type {?HTMLElement} */ (document.querySelector("main [data-main]"));
  element?.focus({ preventScroll: true });
}

/** The scripts stay, so that a copy saved from the browser opens too. @param {...HTMLElement} children */
export function fillPage(...children) {
  for (const old of document.querySelectorAll("body > :not(script)")) old.remove();
  document.body.prepend(...children);
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {...(Node | string)} children */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * @template {HTMLElement} E
 * @param {E} element
 * @param {Record<string, string | number>} properties Without the leading dashes.
 */
export function withVariables(element, properties) {
  for (const [name, value] of Object.entries(properties)) {
    element.style.setProperty(`--${name}`, String(value));
  }
  return element;
}

/** A colour or font of the present theme, for a canvas. @param {string} name */
export function themeValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** Clears a canvas and sizes it, in CSS pixels. @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
export function prepareCanvas(canvas, width, height, scale = devicePixelRatio) {
  const [across, down] = [Math.round(width * scale), Math.round(height * scale)];
  // Setting a size, even the same one, allocates the pixels anew.
  if (canvas.width !== across) canvas.width = across;
  if (canvas.height !== down) canvas.height = down;
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(scale, 0, 0, scale, 0, 0);
  context.clearRect(0, 0, across / scale, down / scale);
  return context;
}

/** Redraws a canvas that no longer fills its element. @param {HTMLElement} element @param {HTMLCanvasElement} canvas @param {() => void} redraw */
export function onResize(element, canvas, redraw) {
  const redrawIfStale = () => {
    const { clientWidth, clientHeight } = element;
    const { width, height } = canvas.style;
    if (clientWidth && (width !== `${clientWidth}px` || height !== `${clientHeight}px`)) redraw();
  };
  new ResizeObserver(() => requestAnimationFrame(redrawIfStale)).observe(element);
}

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/** Steps round a list; from -1, to its first or last item. @param {number} index @param {number} direction @param {number} length */
export function nextIndex(index, direction, length) {
  return index < 0 && direction < 0 ? length - 1 : (index + direction + length) % length;
}
