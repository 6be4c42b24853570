import canonicalize from "canonicalize";
import fc from "fast-check";
import { expect, test } from "vitest";
import { admission } from "../../src/core/admission.ts";
import { isSigned, parseCapability } from "../../src/core/capability.ts";
import { containerEntries } from "../../src/core/containers.ts";
import { EnvvError } from "../../src/core/errors.ts";
import { parseFloor } from "../../src/core/floor.ts";
import { inspect } from "../../src/core/inspection.ts";
import { PodSchema, reviewReader } from "../../src/core/review.ts";
import { covers, grantsOf, parseMintScope, parseScope } from "../../src/core/scope.ts";
import { canonicalJson, parseStrictJson } from "../../src/core/strict-json.ts";
import { manifestText } from "../../src/webhook/manifests/files.ts";
import { KEY, pod, RICH_SPEC, review, SCOPES, token } from "../admission/fixtures.ts";

/** ENVV_FUZZ_SECONDS gives each property that long, in place of a fixed number of runs. */
const ms = Number(process.env.ENVV_FUZZ_SECONDS ?? 0) * 1000;
const length = ms ? { numRuns: Number.MAX_SAFE_INTEGER, interruptAfterTimeLimit: ms } : { numRuns: 300 };
const fuzz = (name, arbitrary, check) =>
  test(name, () => fc.assert(fc.property(arbitrary, check), length), ms + 60_000);

/** The result, or undefined after a typed error. Any other error fails the test. */
function typed(run) {
  try {
    return run();
  } catch (error) {
    if (error instanceof EnvvError && ["invalid", "too_large"].includes(error.code)) return undefined;
    throw error;
  }
}

const anyText = fc.string({ unit: "binary" });
const SYNTAX = [
  ...'{}[]":,\\-.e0*&!\n ',
  "null",
  "1e999",
  "9007199254740993",
  "\\ud800",
  '"__proto__":{},',
  '"id":"x",',
  "<<: ",
];

/** The text with a few pieces cut out or put in. */
function spliced(text) {
  const splice = fc.tuple(fc.nat(text.length), fc.nat(8), fc.oneof(fc.constantFrom(...SYNTAX), anyText));
  return fc
    .array(splice, { minLength: 1, maxLength: 3 })
    .map((splices) => splices.reduce((made, [at, cut, put]) => made.slice(0, at) + put + made.slice(at + cut), text));
}

/** The JSON text with one of its values, at any depth, replaced by another. */
function retyped(text) {
  const count = text.split(/[:[]/).length;
  return fc.tuple(fc.nat(count), fc.jsonValue({ maxDepth: 2 })).map(([place, put]) => {
    let at = 0;
    return JSON.stringify(JSON.parse(text), (_, value) => (at++ === place ? put : value));
  });
}

const floor = parseFloor(KEY, SCOPES.join());
const good = token({
  issued_at: 0,
  expires_at: 9,
  parameter_binding: { namespaces: ["payments"], containers: containerEntries(RICH_SPEC) },
});
const small = token({ issued_at: 0, expires_at: 9, parameter_binding: { namespaces: ["payments"] } });

fuzz(
  "capability text gives a token or a typed error, and verifies only if it means the same",
  fc.oneof(anyText, fc.json(), spliced(small), retyped(small)),
  (text) => {
    const parsed = typed(() => parseCapability(text));
    if (parsed && isSigned(parsed)) expect(parsed.signedText).toBe(parseCapability(small).signedText);
  },
);

const part = fc.oneof(
  fc.constantFrom("tool", "tools", "resource", "prompt", "*", "a*", "", " ", "read", "CALL", "__proto__"),
  anyText,
);
fuzz(
  "scope text gives a typed error, or a scope that its own grant covers",
  fc.array(part, { maxLength: 5 }).map((parts) => parts.join(":")),
  (text) => {
    typed(() => parseScope(text));
    const scope = typed(() => parseMintScope(text));
    if (scope) expect(covers(grantsOf([text]), scope)).toBe(true);
  },
);

fuzz("the quick way to canonical JSON agrees with the library", fc.json({ stringUnit: "binary" }), (text) => {
  const value = [JSON.parse(text)];
  expect(canonicalJson(value)).toBe(canonicalize(value));
  expect(canonicalJson(JSON.parse(canonicalize(value)))).toBe(canonicalize(value));
});

fuzz(
  "a key is a duplicate exactly when it is written twice",
  fc.tuple(anyText, anyText, anyText, fc.boolean()),
  ([a, b, value, same]) => {
    const [first, second, rest] = [a, same ? a : b, value].map((text) => JSON.stringify(text));
    expect(typed(() => parseStrictJson(`[{${first}:${rest},${second}:0.12345678901234567}]`, 32)) === undefined).toBe(
      first === second,
    );
  },
);

const decide = admission(floor);
const read = reviewReader(PodSchema);
const body = review(pod(good, { spec: RICH_SPEC }), { operation: "UPDATE", oldObject: pod(small) });
fuzz("a damaged review gives a decision or a typed error", fc.oneof(spliced(body), retyped(body)), (text) => {
  const decision = typed(() => decide(read(text), { policies: [], revoked: new Set() }, 0));
  if (decision && !decision.allowed) expect(decision.message).not.toMatch(/Cannot read|is not a function|not iterable/);
});

const manifest = pod(small, { spec: RICH_SPEC });
fuzz(
  "a damaged manifest gives eight steps or a typed error",
  fc.oneof(anyText, spliced(manifestText([manifest])), retyped(JSON.stringify(manifest))),
  (text) => {
    for (const { steps } of typed(() => inspect(text, { floor, operation: "CREATE", now: 0 })) ?? [])
      expect(steps).toHaveLength(8);
  },
);
