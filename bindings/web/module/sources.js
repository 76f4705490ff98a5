// From what a page gives as a model or an adapter to its files, each by the path that C asks for.
import { NibbleError } from "./errors.js";

/** @typedef {string | URL | Blob | Iterable<string | URL | File>} Source */
/** @typedef {Map<string, string | Blob>} Sources An address or a Blob for each path. */

// Those of sentence-transformers' modules, such as 1_Pooling, and that of transformers' other templates.
const USUAL_SUBFOLDER = /^(\d+_\w+|additional_chat_templates)\/$/;

/** @param {string | URL | Blob} one */
function resolve(one) {
  if (one instanceof Blob) return one;
  if (!URL.canParse(one, location.href))
    throw new NibbleError("bad-argument", `${one} is no address. Check it for typing mistakes.`);
  return new URL(one, location.href).href;
}

/** Its folder, which is empty or ends in a slash, and its name. @param {string | Blob} one */
function placeOf(one) {
  let path = "";
  if (typeof one === "string") path = new URL(one).host + new URL(one).pathname;
  else if (one instanceof File) path = one.webkitRelativePath || one.name;
  const end = path.lastIndexOf("/") + 1;
  return { folder: path.slice(0, end), name: path.slice(end) || "the model" };
}

/** @param {string[]} names */
function findRepeated(names) {
  const seen = new Set();
  return names.find((name) => seen.size === seen.add(name).size);
}

/**
 * Files go by their names alone, so that they may come from several places. Those that lie below the outermost file
 * of settings keep their subfolders, if these are usual ones or if names repeat.
 * @param {Source} source @returns {Sources}
 */
export function listSources(source) {
  const isOne = typeof source === "string" || source instanceof URL || source instanceof Blob;
  if (!isOne && !source?.[Symbol.iterator])
    throw new NibbleError("bad-argument", "A source is an address, a file, or a list of them.");
  const sources = (isOne ? [source] : [...source]).map(resolve);
  const places = sources.map(placeOf);
  const settings = places.filter(({ name }) => name === "config.json" || name === "adapter_config.json");
  const [root = ""] = settings.map(({ folder }) => folder).sort((a, b) => a.length - b.length);
  const keepsAll = settings.length > 0 && findRepeated(places.map(({ name }) => name));
  const paths = places.map(({ folder, name }) => {
    const subfolder = folder.startsWith(root) ? folder.slice(root.length) : "";
    return keepsAll || USUAL_SUBFOLDER.test(subfolder) ? subfolder + name : name;
  });
  const repeated = findRepeated(paths);
  if (repeated) {
    const advice = "Give one model's files, and for one with subfolders pick the folder itself";
    throw new NibbleError("bad-argument", `Two of the files are called ${repeated}. ${advice}.`);
  }
  return new Map(paths.map((path, i) => [path, sources[i]]));
}
