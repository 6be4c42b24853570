// Makes a fresh clone runnable: installs when the lock file is newer than the install, then builds.
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (modified("node_modules/.package-lock.json") < modified("package-lock.json")) {
  const install = ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
  execFileSync("npm", install, { stdio: ["ignore", 2, 2] });
}
await import("./build.js");
