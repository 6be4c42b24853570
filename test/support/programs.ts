import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../..", import.meta.url));
export const launcher = join(root, "bin/envv.js");

const folders = [join(root, ".tools/bin"), ...process.env.PATH.split(delimiter), "/usr/sbin"];

/** The full path of an installed program, or undefined. */
export function which(name) {
  return folders.map((folder) => join(folder, name)).find(existsSync);
}

/** For `describe.skipIf`: true when a program, or a path given with a slash, is absent. CI lets nothing be skipped. */
export function lacks(...needs) {
  const absent = needs.filter((need) => (need.includes("/") ? !existsSync(need) : !which(need)));
  if (absent.length === 0) return false;
  if (process.env.ENVV_TEST_ALL) throw new Error(`these tests need ${absent.join(", ")}`);
  process.stderr.write(`skipped: tests that need ${absent.join(", ")}\n`);
  return true;
}
