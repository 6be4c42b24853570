import * as v from "valibot";
import { EnvvError } from "./errors.ts";

/** Checks input against a schema. Valibot's own messages quote the input, which may be secret, so they are replaced. */
export function parse<S extends v.GenericSchema>(schema: S, input: unknown, what: string): v.InferOutput<S> {
  const message = (issue: v.BaseIssue<unknown>): string => `expected ${issue.expected ?? issue.type}`;
  const result = v.safeParse(schema, input, { abortEarly: true, message });
  if (result.success) return result.output;
  throw new EnvvError("invalid", `invalid ${what}: ${causeOf(result.issues[0])}`);
}

function causeOf(issue: v.BaseIssue<unknown>): string {
  const path = v.getDotPath(issue);
  if (!path) return issue.message;
  return issue.input === undefined ? `${path} is missing` : `${path}: ${issue.message}`;
}

export function parseJson<S extends v.GenericSchema>(schema: S, text: string, what: string): v.InferOutput<S> {
  let input: unknown;
  try {
    input = JSON.parse(text);
  } catch {
    throw new EnvvError("invalid", `invalid ${what}: it is ${text.trim() ? "not JSON" : "empty"}`);
  }
  return parse(schema, input, what);
}
