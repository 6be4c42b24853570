// Runs every benchmark, or the named ones: `npm run bench -- cli`.
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism, cpus, loadavg, release, totalmem, type } from "node:os";
import { join } from "node:path";
import { root } from "./support.js";

const folder = join(root, "bench");
const files = readdirSync(folder).filter((file) => file.endsWith(".js") && file !== "run.js");
const sources = files.map((file) => readFileSync(join(folder, file), "utf8"));
const isImported = (file) => sources.some((source) => source.includes(`"./${file}"`));
const known = files.filter((file) => !isImported(file)).map((file) => file.replace(/\.js$/, ""));

const wanted = process.argv.length > 2 ? process.argv.slice(2) : known;
const unknown = wanted.find((name) => !known.includes(name));
if (unknown) {
  console.error(`there is no benchmark ${unknown}; there are: ${known.join(", ")}`);
  process.exit(2);
}

const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
console.log(`${cpus()[0].model}, ${availableParallelism()} cores, ${memory}, ${type()} ${release()}`);
console.log(`Node ${process.version}, load ${loadavg()[0].toFixed(2)} at the start`);
for (const name of wanted) {
  console.log(`\n## ${name}\n`);
  const { status, signal } = spawnSync(process.execPath, [join(folder, `${name}.js`)], { stdio: "inherit" });
  if (status !== 0) process.exitCode = 1;
  if (signal === "SIGINT") break;
}
