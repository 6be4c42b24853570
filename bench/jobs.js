// How long a burst of allowed Jobs waits for its tokens, on a real control plane with the real hub, webhook and controller.
// Usage: node bench/jobs.js [JOBS] [RUNS]
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { launcher, printTable, root, start, startEnvv, summary, until } from "./support.js";

const [JOBS = 200, RUNS = 5] = process.argv.slice(2).map(Number);
const SCOPE = "ledger:invoke";

/** The tests' control plane, with the two waits that it takes from their runner. It finds the root two folders up. */
async function loadControlPlane() {
  const outfile = join(root, "node_modules/.cache/control-plane.mjs");
  const contents = `import { until } from ${JSON.stringify(join(root, "bench/support.js"))};
    export const vi = {
      waitUntil: (check) => until("the control plane", check),
      waitFor: (check) => until("the control plane", async () => [await check()]),
    };`;
  const waits = {
    name: "waits",
    setup(bundler) {
      bundler.onResolve({ filter: /^vitest$/ }, ({ path }) => ({ path, namespace: "waits" }));
      bundler.onResolve({ filter: /./, namespace: "waits" }, ({ path }) => ({ path, external: true }));
      bundler.onLoad({ filter: /./, namespace: "waits" }, () => ({ contents }));
    },
  };
  const entryPoints = [join(root, "test/support/control-plane.ts")];
  await build({ entryPoints, outfile, bundle: true, format: "esm", packages: "external", plugins: [waits] });
  return import(pathToFileURL(outfile));
}

const hub = await startEnvv();
const cluster = await (await loadControlPlane()).startControlPlane();
const installed = await cluster.install(["--trusted-key", hub.envv(["cap", "key"]).trim(), "--scope", SCOPE]);
await installed.start();
const access = JSON.parse(hub.envv(["cluster", "add", "bench", "--json"]));
const env = {
  KUBECONFIG: await cluster.kubeconfigFor("chio-k8s-controller"),
  CHIO_SIDECAR_URL: access.url,
  CHIO_SIDECAR_CONTROL_TOKEN: access.credential,
  ENVV_HUB_CERTIFICATE: access.certificate,
  CHIO_WEBHOOK_REQUIRED_SCOPES: SCOPE,
  CHIO_WEBHOOK_TRUSTED_KERNEL_KEYS: installed.env.CHIO_WEBHOOK_TRUSTED_KERNEL_KEYS,
};
const controller = start(process.execPath, [launcher, "controller"], { env });
await until("the controller", () => controller.output.includes("leading"));

const jobOf = (index) => ({
  metadata: {
    name: `job-${index}`,
    labels: { "chio.world/governed": "true" },
    annotations: { "chio.world/scopes": SCOPE },
  },
  spec: { template: { spec: { restartPolicy: "Never", containers: [{ name: "app", image: "app:1" }] } } },
});
const isRunning = ({ spec }) => !spec.suspend && spec.template.metadata.annotations?.["chio.world/capability-token"];

/** Seconds from the first create until each stage. */
async function burst(namespace) {
  await cluster.namespace(namespace, { "chio.world/enforce": "true" });
  hub.envv(["cluster", "allow", "bench", namespace, SCOPE]);
  const jobs = `/apis/batch/v1/namespaces/${namespace}/jobs`;
  const count = async (path) => {
    const { items, metadata } = await cluster.must("GET", `${path}?limit=1`);
    return items.length + (metadata.remainingItemCount ?? 0);
  };
  const started = performance.now();
  const seconds = () => (performance.now() - started) / 1000;
  const creations = Array.from({ length: JOBS }, (_, index) => cluster.must("POST", jobs, jobOf(index)));
  const created = Promise.all(creations).then(seconds);
  const running = new Set();
  // The API server closes a watch that falls behind.
  while (running.size < JOBS) {
    for await (const { object } of await cluster.watch(jobs)) {
      if (isRunning(object) && running.add(object.metadata.uid).size === JOBS) break;
    }
  }
  const resumed = seconds();
  const slowly = { everyMs: 200 };
  await until("the pods", async () => (await count(`/api/v1/namespaces/${namespace}/pods`)) === JOBS, slowly);
  const times = [await created, resumed, seconds()];
  const events = `/api/v1/namespaces/${namespace}/events`;
  const minted = async () => (await cluster.must("GET", `${events}?fieldSelector=reason=ChioCapabilityMinted`)).items;
  await until("the controller's Events", async () => (await minted()).length === JOBS, slowly);
  // How many Events Kubernetes adds depends on timing. The next burst starts once they have stopped coming.
  for (let before = 0, now = await count(events); now > before; [before, now] = [now, await count(events)]) {
    await sleep(1000);
  }
  return times;
}

const runs = [];
for (let run = 0; run < RUNS; run++) runs.push(await burst(`burst-${run}`));
const stages = ["The API server has taken them", "All hold a token and are resumed", "All have an admitted pod"];
printTable(
  [`${JOBS} Jobs created at once`, "Time (p10–p90)"],
  stages.map((stage, at) => [
    stage,
    summary(
      runs.map((times) => times[at]),
      "s",
    ),
  ]),
);
await controller.stop();
await Promise.all([cluster.stop(), hub.stop()]);
