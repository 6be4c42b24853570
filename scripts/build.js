// Bundles the program into dist/. Each `import()` becomes a chunk, so a command loads only what it uses.
import { readFileSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const { version } = JSON.parse(readFileSync("package.json", "utf8"));

// Ink imports this optional package only under DEV=true.
const withoutDevtools = {
  name: "without-devtools",
  setup(bundler) {
    bundler.onResolve({ filter: /^react-devtools-core$/ }, ({ path }) => ({ path, namespace: "empty" }));
    bundler.onLoad({ filter: /./, namespace: "empty" }, () => ({ contents: "export default {}" }));
  },
};

rmSync("dist", { recursive: true, force: true });
await build({
  entryPoints: ["src/cli/main.ts"],
  outdir: "dist",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  minify: true,
  external: ["level", "sodium-native"],
  define: { "process.env.NODE_ENV": '"production"', ENVV_VERSION: JSON.stringify(version) },
  banner: { js: 'const require = process.getBuiltinModule("module").createRequire(import.meta.url);' },
  plugins: [withoutDevtools],
  logLevel: "warning",
});
