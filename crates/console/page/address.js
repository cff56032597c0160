// Keeps what the user has typed into a view in the page's address, as `#/view?name=value`. So Back,
// a reload and a copied link all bring it back.

/** Returns the parts of the address that name the view. */
export function viewPath() {
  return location.hash.split("?")[0].split("/").slice(1).map(decode);
}

/** Unlike decodeURIComponent, this takes a mistyped address too. @param {string} part */
function decode(part) {
  return new URLSearchParams(`name=${part.replace(/[+&]/g, encodeURIComponent)}`).get("name") ?? "";
}

/** @typedef {Record<string, HTMLInputElement>} Inputs */

/** Fills the inputs from the address, and says whether it had a value. @param {Inputs} inputs */
export function restoreInputs(inputs) {
  const given = new URLSearchParams(location.hash.split("?").slice(1).join("?"));
  for (const [name, input] of Object.entries(inputs)) input.value = given.get(name) ?? input.value;
  return Object.keys(inputs).some((name) => given.has(name));
}

/** @param {Inputs} inputs */
export function rememberInputs(inputs) {
  const filled = Object.entries(inputs).filter(([, input]) => input.value);
  const query = String(new URLSearchParams(filled.map(([name, input]) => [name, input.value])));
  history.replaceState(null, "", `${location.hash.split("?")[0] || "#/"}${query && `?${query}`}`);
}
