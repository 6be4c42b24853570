// Makes a fresh clone runnable: installs when the lock file is newer than the install, then builds.
import { execFileSync } from "node:child_process";
import { existsSync, statSync } from "node:fs";

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const isStale = modified("node_modules/.package-lock.json") < modified("package-lock.json");

// As `prepare`, this runs inside an install, which has brought the bundler unless it is a global one from git.
if (!existsSync("node_modules/esbuild") || (isStale && process.env.npm_lifecycle_event !== "prepare")) {
  const here = ["--global=false", "--location=project", "--prefix=.", "--dry-run=false"];
  const install = ["ci", ...here, "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
  execFileSync("npm", install, { stdio: ["ignore", 2, 2] });
}
await import("./build.js");
