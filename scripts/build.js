// Bundles the program into dist/. Each `import()` becomes a chunk, so a command loads only what it uses.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import { build, transform } from "esbuild";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const { version } = JSON.parse(readFileSync("package.json", "utf8"));
const common = { platform: "node", target: "node20.19", minify: true };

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

const { outputFiles, metafile } = await build({
  ...common,
  entryPoints: ["src/cli/main.ts"],
  outdir: "dist",
  bundle: true,
  splitting: true,
  format: "esm",
  external: ["fs-native-extensions", "level", "sodium-native"],
  define: { "process.env.NODE_ENV": '"production"', ENVV_VERSION: JSON.stringify(version) },
  plugins: [withoutDevtools, withoutFetch],
  metafile: true,
  write: false,
});

// Node's ES module loader would be a third of a short command's time, and esbuild splits only ES modules. So the
// chunks are turned into CommonJS, but for those that need Ink's layout engine, which awaits at its top level.
function needsModule(name) {
  const { inputs, imports } = metafile.outputs[`dist/${name}`];
  return (
    Object.keys(inputs).some((input) => input.includes("node_modules/yoga-layout/")) ||
    imports.some(({ kind, path, external }) => kind === "import-statement" && !external && needsModule(basename(path)))
  );
}

const fileOf = (name) => (needsModule(name) ? name.replace(/\.js$/, ".mjs") : name);

async function finish({ path, text }) {
  const name = basename(path);
  const isModule = needsModule(name);
  let code = text;
  for (const imported of metafile.outputs[`dist/${name}`].imports.filter(({ external }) => !external)) {
    const chunk = basename(imported.path);
    if (needsModule(chunk)) code = code.replaceAll(`"./${chunk}"`, `"./${fileOf(chunk)}"`);
    else if (!isModule) code = code.replaceAll(`import("./${chunk}")`, `Promise.resolve(require("./${chunk}"))`);
  }
  if (!isModule) ({ code } = await transform(code, { ...common, format: "cjs", banner: '"use strict";' }));
  return [fileOf(name), code];
}

const files = await Promise.all(outputFiles.map(finish));
rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");
for (const [name, code] of [...files, ["package.json", '{ "type": "commonjs" }\n']]) {
  writeFileSync(`dist/${name}`, code);
}
