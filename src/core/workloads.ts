import * as v from "valibot";
import { parseAllDocuments, type Tags } from "yaml";
import { asEnvvError, EnvvError } from "./errors.ts";
import { lineAt } from "./line-number.ts";
import { parse } from "./parse.ts";
import { MetadataSchema, type Pod, PodSchema } from "./review.ts";

/** Where each kind keeps its pod. */
const POD_PATHS = new Map([
  ["Pod", []],
  ["CronJob", ["spec", "jobTemplate", "spec", "template"]],
  ...["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"].map((kind): [string, string[]] => [
    kind,
    ["spec", "template"],
  ]),
]);

const ObjectSchema = v.looseObject({
  kind: v.string(),
  metadata: v.nullish(MetadataSchema),
  items: v.nullish(v.array(v.unknown()), []),
});

/** Something in a manifest that makes pods. */
export interface Workload {
  kind: string;
  name: string;
  namespace?: string;
  /** The pod itself, or its template. */
  pod: Pod;
}

/** The workloads among a manifest's YAML or JSON documents and lists. Other objects are passed over. */
export function readWorkloads(text: string): Workload[] {
  // As kubectl reads it: YAML 1.1, where 0400 is octal and `<<` merges, but a date stays text.
  const customTags = (tags: Tags): Tags =>
    tags.filter((tag) => typeof tag === "string" || !tag.tag.endsWith(":timestamp"));
  return parseAllDocuments(text, { version: "1.1", customTags, uniqueKeys: false, prettyErrors: false }).flatMap(
    (document) => {
      const [error] = document.errors;
      // The library's message may quote the text, so only its code is told.
      const cause = error?.code.toLowerCase().replaceAll("_", " ");
      if (error)
        throw new EnvvError(
          "invalid",
          `invalid manifest: line ${lineAt(text, error.pos[0])} is not valid YAML (${cause})`,
        );
      let value: unknown;
      try {
        // The trip through JSON refuses an alias that contains itself.
        value = JSON.parse(JSON.stringify(document.toJS()));
      } catch (error) {
        throw new EnvvError("invalid", `invalid manifest: ${asEnvvError(error).message.split("\n")[0]}`);
      }
      return value === null ? [] : workloadsOf(value);
    },
  );
}

function workloadsOf(value: unknown): Workload[] {
  const object = parse(ObjectSchema, value, "manifest");
  const { kind, metadata } = object;
  if (kind.endsWith("List")) return object.items.flatMap(workloadsOf);
  const path = POD_PATHS.get(kind);
  if (!path) return [];
  const name = metadata?.name ?? metadata?.generateName ?? "";
  const template = path.reduce<unknown>((parent, key) => (parent as Record<string, unknown> | null)?.[key], object);
  const pod = parse(PodSchema, template, `pod of ${kind} ${name}`);
  return [{ kind, name, namespace: metadata?.namespace ?? undefined, pod }];
}
