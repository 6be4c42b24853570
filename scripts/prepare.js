// Builds during `npm install`, `npm pack` and an install from git.
import { existsSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";

// For `npm install --global GIT_URL`, npm prepares its temporary clone with a second global install, which replaces
// the folder being installed to with a link to that clone, soon deleted (github.com/npm/cli/issues/8440). This puts
// the folder back. package.json bundles one small dependency so that npm unpacks nothing else into it meanwhile.
const {
  _PACOTE_NO_PREPARE_: fromGit,
  npm_config_global_prefix: prefix = "",
  npm_package_name: name = "",
} = process.env;
const installed = join(prefix, "lib/node_modules", name);
if (fromGit && existsSync(installed) && realpathSync(installed) === process.cwd()) {
  unlinkSync(installed);
  mkdirSync(installed);
}

await import("./setup.js");
