// Scripts and timers run `envv secret` and `envv node` over and over, and loading code is most of their time.
// So each has a bundle of its own, with V8's compiled form beside it.
const { existsSync, readFileSync, statSync } = require("node:fs");
const { Script } = require("node:vm");

exports.QUICK_COMMANDS = ["secret", "node"];

exports.compile = (name) => {
  const filename = `${__dirname}/../dist/quick-${name}.js`;
  // Compiled code is only safe in the very build of Node that made it. Any other compiles the source.
  const cachePath = `${filename}.${process.version}-${statSync(process.execPath).size}`;
  const cachedData = existsSync(cachePath) ? readFileSync(cachePath) : undefined;
  return { script: new Script(readFileSync(filename, "utf8"), { filename, cachedData }), cachePath };
};
