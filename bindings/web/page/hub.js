// From what is typed to the addresses of a model's files. A name on the hub is read as the command reads it.

const NAME = /^([\w-][\w.-]*\/[\w-][\w.-]*)(?:@((?:refs\/pr\/)?[^/:]+))?(?::([^@]+)(?:@(.+))?|\/(.*))?$/;
const LINK_PATH = /^(blob|resolve|raw|tree)\/((?:refs\/pr\/)?[^/]+)\/?(.*)/;
const HOSTS = /^(?:hf:\/\/|(?:https?:\/\/)?(?:www\.)?(?:huggingface|hf)\.co\/)(?:models\/)?/i;
const PART = /-(\d{5})-of-\d{5}\.gguf$/;
const FOUR_BIT = "Q4_K_M Q4_K Q4_K_S Q4_K_L Q4_K_XL Q4_0 IQ4_NL IQ4_XS Q4_1 MXFP4 MXFP4_MOE NVFP4 Q4".split(" ");
const DRAFTS = ["draft", "drafter", "mtp", "eagle3", "dflash"];
const SETTINGS =
  /^((generation_|tokenizer_|quantize_|quant_|hf_quant_)?config\.json|tokenizer\.json|special_tokens_map\.json|chat_template\.jinja)$/;

/** @typedef {{repo: string, revision: string, tag: string, readsAsPath: boolean}} Name Its tag may be a file's whole name. */

/** @param {string} text @param {string} hub @returns {Name | undefined} */
function parseName(text, hub) {
  const bare = text.startsWith(`${hub}/`) ? text.slice(hub.length + 1) : text.replace(HOSTS, "");
  const [rest, query] = bare === text ? [text] : bare.split("#")[0].split("?");
  const [, repo, early, afterColon, late, path = ""] = NAME.exec(rest) ?? [];
  const [, kind, linked, file = path] = LINK_PATH.exec(path) ?? [];
  if (!repo || (bare === text && !afterColon && repo.endsWith(".gguf"))) return undefined;
  // Downloads are kept by address, so one that already leads to a whole file stays as it is.
  if (kind === "resolve" && /^https?:/.test(text) && file.endsWith(".gguf") && !PART.test(file)) return undefined;
  const tag =
    new URLSearchParams(query).get("show_file_info") ??
    afterColon ??
    (kind === "tree" || file.endsWith(".gguf") ? file : "");
  return {
    repo,
    revision: decodeURIComponent(early ?? late ?? linked ?? "main"),
    tag: tag === "latest" || tag.endsWith(".safetensors") ? "" : decodeURIComponent(tag),
    readsAsPath: bare === text && !/[:@]/.test(text),
  };
}

/** An underscore may start a word but never ends one, so Q4_K is no word of model_Q4_K_M. @param {string} file @param {string} word */
function hasWord(file, word) {
  return new RegExp(`(?<![a-z0-9])${word.replace(/\W/g, "\\$&")}(?![^-./ ])`, "i").test(file);
}

/** The GGUF files that are models, each by its first part. @param {string[]} files */
function listChoices(files) {
  const models = files.filter(
    (file) =>
      file.endsWith(".gguf") &&
      Number(PART.exec(file)?.[1] ?? 1) === 1 &&
      !/mmproj/i.test(file) &&
      !(/imatrix/i.test(file) && !/(?<![a-z0-9])(I?Q|B?F|MXFP)\d/i.test(file)),
  );
  const undrafted = models.filter((file) => !DRAFTS.some((word) => hasWord(file, word)));
  return (undrafted.length ? undrafted : models).sort();
}

/** @param {string[]} choices @param {string} tag */
function choose(choices, tag) {
  const withWord = (/** @type {string} */ word) =>
    choices.filter((file) => hasWord(file, word)).sort((a, b) => a.length - b.length);
  if (!tag) return choices.length === 1 ? choices[0] : FOUR_BIT.flatMap(withWord)[0];
  // The others may only add words to it, as UD-Q4_K_M does to Q4_K_M.
  const [first, ...others] = withWord(tag);
  return others.every((file) => first.split(/[-./ ]+/).every((word) => hasWord(file, word))) ? first : undefined;
}

/** @param {string[]} files @param {string} first */
const partsOf = (files, first) =>
  PART.test(first)
    ? files.filter((file) => file.replace(/-\d{5}(-of-\d{5}\.gguf)$/, "-00001$1") === first).sort()
    : [first];

/** None unless they make a whole model. @param {string[]} files */
function folderOf(files) {
  const shards = files.filter((file) => /^model(-\d+-of-\d+\.safetensors|\.safetensors\.index\.json)$/.test(file));
  const weights = files.includes("model.safetensors") ? ["model.safetensors"] : shards;
  const isWhole = files.includes("config.json") && weights.some((file) => file.endsWith(".safetensors"));
  return isWhole ? [...files.filter((file) => SETTINGS.test(file)), ...weights] : [];
}

/** Each file's size, by its name. @param {Name} name @param {string} hub @param {AbortSignal} signal @returns {Promise<Map<string, number>>} */
async function listFiles({ repo, revision }, hub, signal) {
  const at = revision === "main" ? "" : `/revision/${encodeURIComponent(revision)}`;
  const response = await fetch(`${hub}/api/models/${repo}${at}?blobs=true`, { signal }).catch(() => {
    throw new Error(`Could not reach ${hub} to look for ${repo}. Check your connection.`);
  });
  if ([401, 403, 404].includes(response.status))
    throw new Error(`${hub} has no public model ${repo}, at ${revision}. Check the name.`);
  const { siblings, gated } = await response.json().catch(() => ({}));
  if (!Array.isArray(siblings))
    throw new Error(`${hub} sent no list of the files of ${repo} (HTTP ${response.status}). Try again.`);
  if (gated) throw new Error(`${repo} is gated. Download it yourself, and pick its files.`);
  return new Map(siblings.map(({ rfilename, size }) => [String(rfilename), Number(size)]));
}

/** @param {Name} name @param {string[]} choices @param {Map<string, number>} sizes */
function explainChoices({ repo, tag }, choices, sizes) {
  if (!choices.length) return `${repo} has no GGUF file${tag ? ": leave out the tag" : ", and no safetensors model"}.`;
  const lines = choices.map((first) => {
    const bytes = partsOf([...sizes.keys()], first).reduce((sum, part) => sum + (sizes.get(part) ?? NaN), 0);
    return Number.isNaN(bytes) ? first : `${first} (${Math.round(bytes / 1e6).toLocaleString("en")} MB)`;
  });
  return `${repo} has no ${tag ? `one file that is ${tag}` : "4-bit file"}. Put one of these after a colon:\n${lines.join("\n")}`;
}

/** As with the command, a path that exists is never a name on the hub. @param {string} path @param {AbortSignal} signal */
async function isOnThisSite(path, signal) {
  const response = await fetch(path, { method: "HEAD", signal }).catch(() => undefined);
  return response?.ok && !response.headers.get("Content-Type")?.startsWith("text/html");
}

/**
 * `name` is what to call the model, and says which file was chosen.
 * @param {string} text @param {string} hub Its address. @param {AbortSignal} signal
 * @returns {Promise<{files: string[], name: string}>}
 */
export async function findFiles(text, hub, signal) {
  const name = parseName(text, (hub = hub.replace(/\/$/, "")));
  if (!name || (name.readsAsPath && (await isOnThisSite(text, signal))))
    return { files: [text], name: text.split("?")[0].split("/").pop() ?? text };
  const sizes = await listFiles(name, hub, signal);
  const all = [...sizes.keys()];
  const addressOf = (/** @type {string} */ file) =>
    `${hub}/${name.repo}/resolve/${encodeURIComponent(name.revision)}/${file.split("/").map(encodeURIComponent).join("/")}`;
  if (!name.tag && folderOf(all).length) return { files: folderOf(all).map(addressOf), name: name.repo };
  const choices = listChoices(all);
  const first = all.includes(name.tag) ? name.tag : choose(choices, name.tag);
  if (!first) throw new Error(explainChoices(name, choices, sizes));
  return { files: partsOf(all, first).map(addressOf), name: first };
}
