// Bundles the program into dist/. Each `import()` becomes a chunk, so a command loads only what it uses.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { setFlagsFromString } from "node:v8";
import { build } from "esbuild";
import { compile, QUICK_COMMANDS } from "../bin/quick.js";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const { version } = JSON.parse(readFileSync("package.json", "utf8"));

const common = {
  entryPoints: ["src/cli/main.ts"],
  bundle: true,
  platform: "node",
  target: "node20.19",
  minify: true,
  external: ["level", "sodium-native"],
  define: { "process.env.NODE_ENV": '"production"', ENVV_VERSION: JSON.stringify(version) },
  logLevel: "warning",
};

// Ink imports this optional package only under DEV=true.
const withoutDevtools = {
  name: "without-devtools",
  setup(bundler) {
    bundler.onResolve({ filter: /^react-devtools-core$/ }, ({ path }) => ({ path, namespace: "empty" }));
    bundler.onLoad({ filter: /./, namespace: "empty" }, () => ({ contents: "export default {}" }));
  },
};

// Ink's layout engine would load all of Node's HTTP client to fetch its own code from a data: URL.
const withoutFetch = {
  name: "without-fetch",
  setup(bundler) {
    bundler.onLoad({ filter: /yoga-wasm-base64-esm\.js$/ }, ({ path }) => ({
      contents: `const fetch = undefined;${readFileSync(path, "utf8")}`,
    }));
  },
};

// Its own search for its binary would add a tenth to `envv node run --once`.
const withoutAddonSearch = {
  name: "without-addon-search",
  setup(bundler) {
    bundler.onLoad({ filter: /fs-native-extensions\/binding\.js$/ }, () => ({
      contents: `const name = "fs-native-extensions";
        const binary = ["..", "prebuilds", process.platform + "-" + process.arch, name + ".node"];
        module.exports = require(require("node:path").join(require.resolve(name), ...binary));`,
    }));
  },
};

const withoutOtherGroups = (name) => ({
  name: "without-other-groups",
  setup(bundler) {
    bundler.onResolve({ filter: /^\.\/commands\// }, ({ path }) =>
      path === `./commands/${name}.ts` ? undefined : { path, external: true },
    );
  },
});

/** What the bundled CommonJS packages expect to find. */
const COMMONJS_NAMES = `const require = process.getBuiltinModule("module").createRequire(import.meta.url);
const { filename: __filename, dirname: __dirname } = import.meta;`;

const buildWhole = () =>
  build({
    ...common,
    outdir: "dist",
    format: "esm",
    splitting: true,
    banner: { js: COMMONJS_NAMES },
    plugins: [withoutDevtools, withoutAddonSearch, withoutFetch],
  });

/** One function of `require`, for bin/quick.js. */
const buildQuick = (name) =>
  build({
    ...common,
    outfile: `dist/quick-${name}.js`,
    format: "cjs",
    supported: { "dynamic-import": false },
    banner: { js: '(function (require) { "use strict";' },
    footer: { js: "})" },
    plugins: [withoutAddonSearch, withoutOtherGroups(name)],
  });

rmSync("dist", { recursive: true, force: true });
await Promise.all([buildWhole(), ...QUICK_COMMANDS.map(buildQuick)]);

for (const name of QUICK_COMMANDS) {
  // V8 would otherwise leave each function to be compiled when it is first called.
  setFlagsFromString("--no-lazy");
  const { script, cachePath } = compile(name);
  setFlagsFromString("--lazy");
  writeFileSync(cachePath, script.createCachedData());
}
