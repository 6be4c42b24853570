// Admissions a second over TLS, beside OPA: wrk on one core, the server on another. Needs Linux, wrk and opa.
// Usage: node bench/admission.js [SECONDS_PER_RUN] [RUNS]
import { execFile, spawn } from "node:child_process";
import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import canonicalize from "canonicalize";
import { parseAllDocuments } from "yaml";
import { freePort } from "./support.js";

const [SECONDS = 2, RUNS = 5] = process.argv.slice(2).map(Number);
const CONNECTIONS = 16;
/** Far more than either server remembers, so that none is still known when it comes round again. */
const NEW_TOKENS = 10_000;
const REVIEW_BYTES = 3000;
const SCOPES = "ledger:invoke,resource:receipts/*:read";
const HOST = "chio-admission-controller.chio-system.svc";

const run = promisify(execFile);
const launcher = fileURLToPath(new URL("../bin/envv.js", import.meta.url));
const PATH = `${fileURLToPath(new URL("../.tools/bin", import.meta.url))}:${process.env.PATH}`;
const folder = mkdtempSync(join(tmpdir(), "envv-bench-"));
const children = [];
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  rmSync(folder, { recursive: true });
});
function file(name, content) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

const keys = generateKeyPairSync("ed25519");
const jwk = keys.publicKey.export({ format: "jwk" });
const issuer = Buffer.from(jwk.x, "base64url").toString("hex");
const signature = (text, encoding) => sign(null, Buffer.from(text), keys.privateKey).toString(encoding);
const now = Math.floor(Date.now() / 1000);
const claims = () => ({
  id: `cap-${randomUUID()}`,
  issuer,
  subject: issuer,
  scope: {
    grants: [{ server_id: "*", tool_name: "ledger", operations: ["invoke"] }],
    resource_grants: [{ uri_pattern: "receipts/*", operations: ["read"] }],
  },
  issued_at: now - 60,
  expires_at: now + 3600,
  parameter_binding: { operations: ["CREATE"], namespaces: ["payments", "crowded"], resources: ["pods"] },
});
const chioToken = (body) => canonicalize({ ...body, signature: signature(canonicalize(body), "hex") });
function jwt(body) {
  const parts = [{ alg: "EdDSA" }, body].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"));
  return `${parts.join(".")}.${signature(parts.join("."), "base64url")}`;
}

function review(token, namespace) {
  const env = [];
  const kind = { group: "", version: "v1", kind: "Pod" };
  const resource = { group: "", version: "v1", resource: "pods" };
  const resources = { requests: { cpu: "100m", memory: "128Mi" }, limits: { memory: "256Mi" } };
  const labels = { app: "ledger-0", tier: "backend", "chio.world/governed": "true" };
  const object = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "ledger-writer", namespace, labels, annotations: { "chio.world/capability-token": token } },
    spec: { containers: [{ name: "app", image: "myapp:1", env, resources }], restartPolicy: "Always" },
  };
  const userInfo = {
    username: "system:serviceaccount:kube-system:replicaset-controller",
    groups: ["system:authenticated"],
  };
  const fields = { kind, resource, requestKind: kind, requestResource: resource, namespace, userInfo, object };
  const body = {
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    request: { uid: randomUUID(), operation: "CREATE", ...fields, oldObject: null, dryRun: false },
  };
  const setting = (at) => ({ name: `SETTING_${100 + at}`, value: "a value of an ordinary length" });
  const room = (REVIEW_BYTES - JSON.stringify(body).length) / (JSON.stringify(setting(0)).length + 1);
  while (env.length < room) env.push(setting(env.length));
  return JSON.stringify(body);
}

const REGO = `package system
required := [["grants", "tool_name", "ledger", "invoke"], ["resource_grants", "uri_pattern", "receipts/*", "read"]]
default allowed := false
allowed if {
  token := input.request.object.metadata.annotations["chio.world/capability-token"]
  io.jwt.verify_eddsa(token, ${JSON.stringify(JSON.stringify(jwk))})
  claims := io.jwt.decode(token)[1]
  now := time.now_ns() / 1000000000
  claims.issued_at <= now
  now < claims.expires_at
  input.request.operation in claims.parameter_binding.operations
  input.request.namespace in claims.parameter_binding.namespaces
  input.request.resource.resource in claims.parameter_binding.resources
  every need in required {
    some grant in claims.scope[need[0]]
    startswith(need[2], trim_suffix(grant[need[1]], "*"))
    need[3] in grant.operations
  }
}
main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
  "response": {"uid": input.request.uid, "allowed": allowed}}
`;

const LUA = `
local requests, at, threads = {}, 0, {}
refused = 0
function setup(thread) table.insert(threads, thread) end
function init(args)
  for body in io.lines(args[1]) do
    table.insert(requests, wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body))
  end
end
function request() at = at % #requests + 1; return requests[at] end
function response(status, headers, body) if not body:find('"allowed":true', 1, true) then refused = refused + 1 end end
function done(summary, latency)
  local errors = summary.errors
  local failed = threads[1]:get("refused") + errors.connect + errors.read + errors.write + errors.timeout
  io.stderr:write(string.format("[%d,%d,%d,%d]", summary.requests, summary.duration, latency:percentile(99), failed))
end
`;

const printed = await run(process.execPath, [launcher, "k8s", "manifests", "--trusted-key", issuer, "--scope", SCOPES]);
const secret = parseAllDocuments(printed.stdout).find((document) => document.get("kind") === "Secret");
const [cert, key] = ["tls.crt", "tls.key"].map((name) => Buffer.from(secret.getIn(["data", name]), "base64"));
const [certFile, keyFile] = [file("tls.crt", cert), file("tls.key", key)];

// Stands in for the API server, which would take the cores. Every one of its policies selects the pod.
const policies = Array.from({ length: 200 }, (_, at) => ({
  metadata: { namespace: "crowded", name: `policy-${at}`, uid: `${at}`, resourceVersion: "1", generation: 1 },
  spec: { requiredScopes: [`resource:receipts/${at}:read`], selector: { matchLabels: { tier: "backend" } } },
}));
const api = createServer({ cert, key }, ({ url }, response) => {
  const query = new URL(url, "https://api").searchParams;
  const items = url.includes("/chiopolicies?") ? policies : [];
  if (query.has("watch")) setTimeout(() => response.end(), query.get("timeoutSeconds") * 1000);
  else response.end(JSON.stringify({ metadata: { resourceVersion: "1" }, items }));
});
await once(api.listen(0, "127.0.0.1"), "listening");
const cluster = {
  server: `https://127.0.0.1:${api.address().port}`,
  "certificate-authority": certFile,
  "tls-server-name": HOST,
};
const kubeconfig = {
  clusters: [{ name: "bench", cluster }],
  users: [{ name: "bench", user: {} }],
  contexts: [{ name: "bench", context: { cluster: "bench", user: "bench" } }],
  "current-context": "bench",
};

/** Starts a server on core 0, and waits until it admits a good token and denies a forged one. */
async function serve(name, path, tokenOf, command) {
  const port = await freePort();
  const { args, env } = command(port);
  const child = spawn("taskset", ["-c", "0", ...args], { env: { PATH, ...env }, stdio: "ignore" });
  children.push(child);
  const url = `https://127.0.0.1:${port}${path}`;
  const admits = async (token) => {
    const sent = request(url, { method: "POST", ca: cert, servername: HOST }).end(review(token, "payments"));
    return (await json((await once(sent, "response"))[0])).response.allowed;
  };
  for (let tries = 0; !(await admits(tokenOf(claims())).catch(() => false)); tries++) {
    if (child.exitCode !== null || tries > 300) throw new Error(`${name} did not start: is it on the PATH?`);
    await sleep(100);
  }
  const forged = tokenOf(claims()).slice(0, -100) + tokenOf(claims()).slice(-100);
  if (await admits(forged)) throw new Error(`${name} admitted a forged token`);
  return { name, url, pid: child.pid, tokenOf };
}

const envv = await serve("envv", "/validate?timeout=10s", chioToken, (port) => ({
  args: [process.execPath, launcher, "webhook", "--host", "127.0.0.1"],
  env: {
    PORT: port,
    CHIO_WEBHOOK_TRUSTED_KERNEL_KEYS: issuer,
    CHIO_WEBHOOK_REQUIRED_SCOPES: SCOPES,
    TLS_CERT_FILE: certFile,
    TLS_KEY_FILE: keyFile,
    KUBECONFIG: file("kubeconfig", JSON.stringify(kubeconfig)),
  },
}));
const startOpa = (name, flags, env) =>
  serve(name, "/", jwt, (port) => ({
    args: [
      ...["opa", "run", "--server", `--addr=127.0.0.1:${port}`, "--disable-telemetry", ...flags],
      ...[`--tls-cert-file=${certFile}`, `--tls-private-key-file=${keyFile}`, file("main.rego", REGO)],
    ],
    env: { GOMAXPROCS: "1", ...env },
  }));
const TOKEN_CACHE = "--set=caching.inter_query_builtin_value_cache.named.io_jwt.max_num_entries=1000";
const opa = await startOpa("OPA", [], {});
const tuned = await startOpa("OPA, tuned", ["--log-level=error", TOKEN_CACHE], { GOGC: "400" });

const script = file("reviews.lua", LUA);
const cpuMicros = (pid) => {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ").slice(13, 15).map(Number);
  return (user + system) * 10_000;
};
async function load({ server, reviews }, seconds) {
  const before = cpuMicros(server.pid);
  const options = ["-t1", `-c${CONNECTIONS}`, `-d${seconds}s`, "-s", script, server.url, "--", reviews];
  const [count, micros, p99, failed] = JSON.parse((await run("taskset", ["-c", "1", "wrk", ...options])).stderr);
  if (failed > 0) throw new Error(`${server.name} failed or denied ${failed} reviews`);
  return { rate: (count / micros) * 1e6, p99: p99 / 1000, cpu: (cpuMicros(server.pid) - before) / count };
}

const cases = [
  ["repeated", opa, 1],
  ["repeated", tuned, 1],
  ["repeated", envv, 1],
  ["repeated", envv, 1, "crowded"],
  ["new", opa, NEW_TOKENS],
  ["new", tuned, NEW_TOKENS],
  ["new", envv, NEW_TOKENS],
].map(([tokens, server, count, namespace = "payments"], at) => {
  const lines = Array.from({ length: count }, () => review(server.tokenOf(claims()), namespace));
  return { tokens, server, namespace, reviews: file(`reviews-${at}`, lines.join("\n")), runs: [] };
});
for (const each of cases) await load(each, 2);
// In turns, so that a slow spell of the machine falls on every case alike.
for (let turn = 0; turn < RUNS; turn++) for (const each of cases) each.runs.push(await load(each, SECONDS));

const sorted = ({ runs }, field) => runs.map((each) => each[field]).sort((a, b) => a - b);
const median = (each, field) => sorted(each, field)[Math.floor(RUNS / 2)];
function spread(each, field, digits) {
  const values = sorted(each, field).map((value) => value.toFixed(digits));
  return `${median(each, field).toFixed(digits)} (${values[0]}–${values.at(-1)})`;
}
const peakMegabytes = (pid) => (/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] * 1024) / 1e6;

console.log(
  "| Tokens | Server | Reviews a second | × OPA | × tuned | p99, ms | CPU a review, µs | Peak resident, MB |",
);
console.log("|---|---|---|---|---|---|---|---|");
for (const each of cases) {
  const { tokens, server, namespace } = each;
  const peers = cases.filter((other) => other.tokens === tokens && other.server !== envv);
  const name = namespace === "crowded" ? `${server.name}, ${policies.length} policies on the pod` : server.name;
  const ratios = peers.map((peer) => (median(each, "rate") / median(peer, "rate")).toFixed(1));
  const cells = [spread(each, "rate", 0), ...ratios, spread(each, "p99", 1), spread(each, "cpu", 0)];
  console.log(`| ${[tokens, name, ...cells, peakMegabytes(server.pid).toFixed(0)].join(" | ")} |`);
}
console.log(
  `\nMedian (least–most) of ${RUNS} runs of ${SECONDS} s, ${CONNECTIONS} connections, 3 KB reviews. ` +
    "OPA has its default settings; tuned, it has GOGC=400, its token cache on and no request log.",
);
process.exit(0);
