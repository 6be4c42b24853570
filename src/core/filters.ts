import { filters as builtIn, type FilterImplOptions, toValue } from "liquidjs";
import { ENCODINGS, type EncodingName } from "./encodings.ts";
import { EnvvError } from "./errors.ts";
import { type RenderContext, searchCost, weightOf } from "./template-context.ts";

type Handler = Extract<FilterImplOptions, (...args: never[]) => unknown>;

/** The filters that a secret may pass through, with Liquid's usual names for two of them. */
const ENCODERS = new Map<string, EncodingName>([
  ...(Object.keys(ENCODINGS) as EncodingName[]).map((name) => [name, name] as const),
  ["base64_encode", "base64"],
  ["url_encode", "url"],
]);

/** Liquid's own, less those that read the clock, the locale or chance, or evaluate text as an expression. */
const PLAIN = `abs append at_least at_most capitalize ceil concat default divided_by downcase escape first floor join
  last lstrip minus modulo plus prepend reverse round rstrip size slice sort strip strip_newlines times uniq upcase`;
/** These take time in proportion to their input's length times their argument's. */
const SEARCHING = "remove remove_first remove_last replace replace_first replace_last split";

/**
 * The encodings that a chain of filters stands for, if a secret may pass through it: one, or base64 or url and then one.
 * Each further chain would be another question to put to a secret, answered by a refusal or by the size limit.
 */
export function secretEncodings(filters: readonly { name: string; args: unknown[] }[]): EncodingName[] | undefined {
  const chain = filters.flatMap(({ name }) => ENCODERS.get(name) ?? []);
  if (chain.length !== filters.length || chain.length > 2) return undefined;
  return chain.length < 2 || chain[0] === "base64" || chain[0] === "url" ? chain : undefined;
}

export function isEncoder(filter: string): boolean {
  return ENCODERS.has(filter);
}

export function encode(encoding: EncodingName, what: string, value: string | Buffer): string | Buffer {
  const { encode, holds } = ENCODINGS[encoding];
  const encoded = encode(typeof value === "string" ? Buffer.from(value) : value);
  if (encoded !== undefined) return encoded;
  throw new EnvvError("invalid", `the ${encoding} filter can't hold ${what}: it takes ${holds}`);
}

function encoder(encoding: EncodingName): Handler {
  return function (input: unknown) {
    const value = toValue(input);
    if (typeof value === "object") {
      throw new EnvvError("invalid", `the ${encoding} filter takes one value`, "use join, or a loop, on a list");
    }
    const text = String(value);
    this.context.memoryLimit.use(text.length * 2);
    return encode(encoding, "this value", text).toString();
  };
}

function metered(name: string, searches: boolean): Handler {
  const handler = builtIn[name] as Handler;
  return function (input: unknown, ...args: unknown[]) {
    const context = this.context as RenderContext;
    context.spend(weightOf(input) * (name === "sort" ? 4 : 1) + (searches ? searchCost(input, args[0]) : 0));
    // Liquid trims before it splits on a space, with a pattern that is quadratic in a run of spaces.
    const splitsWords = name === "split" && String(args[0]) === " ";
    const result = handler.call(this, splitsWords ? String(input).replace(/[ \t-\r]+/g, " ") : input, ...args);
    if (typeof result === "number" && !Number.isFinite(result)) {
      throw new EnvvError("invalid", `the result of ${name} is not a number`);
    }
    return result;
  };
}

export const FILTERS: Record<string, Handler> = Object.fromEntries([
  ...PLAIN.split(/\s+/).map((name) => [name, metered(name, false)]),
  ...SEARCHING.split(" ").map((name) => [name, metered(name, true)]),
  ...[...ENCODERS].map(([name, encoding]) => [name, encoder(encoding)]),
]);
