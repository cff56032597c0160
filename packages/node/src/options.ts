/** Refuses what is left of an options object, so that a typing mistake does not go unnoticed. */
export function refuseUnknown(rest: object): void {
  const [name] = Object.keys(rest);
  if (name !== undefined) throw new TypeError(`there is no option ${JSON.stringify(name)} here`);
}
