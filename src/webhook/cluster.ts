import type { IncomingMessage } from "node:http";
import { Agent, type RequestOptions, request } from "node:https";
import { text } from "node:stream/consumers";
import { SYSTEM_NAMESPACE } from "../core/chio-names.ts";
import { asEnvvError, EnvvError, type ErrorCode } from "../core/errors.ts";
import { CLUSTER_CALL_MS } from "../core/limits.ts";

export interface ClusterObject {
  metadata: { name: string; namespace?: string; uid: string; resourceVersion: string; generation?: number };
}

/**
 * A Kubernetes API server. A failure is an EnvvError: `not_found` (404), `conflict` (409), `denied` (401, 403),
 * `invalid` (other 4xx) or `unreachable` (429, 5xx, or no answer).
 */
export interface Cluster {
  /** Where envv's own objects live. */
  namespace: string;
  /** A PATCH is a JSON patch when its body is an array, and a merge patch otherwise. */
  call<T = unknown>(method: string, path: string, body?: object): Promise<T>;
  /** The body of a GET, as it arrives. */
  stream(path: string, signal: AbortSignal): Promise<IncomingMessage>;
}

const CODES: Record<number, ErrorCode> = {
  401: "denied",
  403: "denied",
  404: "not_found",
  409: "conflict",
  429: "unreachable",
};

/** The cluster that `KUBECONFIG` names, or that this pod runs in. A personal `~/.kube/config` is never picked up. */
export async function configuredCluster(): Promise<Cluster | undefined> {
  const { KUBECONFIG, KUBERNETES_SERVICE_HOST, POD_NAMESPACE } = process.env;
  if (!KUBECONFIG && !KUBERNETES_SERVICE_HOST) return undefined;
  // The package's index brings every API group's generated client, and triples the memory used.
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  const config = new KubeConfig();
  try {
    if (KUBECONFIG) config.loadFromDefault();
    else config.loadFromCluster();
  } catch (error) {
    // A YAML error goes on to quote the file, credentials included.
    throw new EnvvError("invalid", `can't read KUBECONFIG: ${asEnvvError(error).message.split("\n")[0]}`);
  }
  const current = config.getCurrentCluster();
  if (!current) throw new EnvvError("invalid", "KUBECONFIG has no current cluster", "run kubectl config use-context");
  const { server, proxyUrl } = current;
  const agent = new Agent({ keepAlive: true });

  async function open(method: string, path: string, signal: AbortSignal, body?: object): Promise<IncomingMessage> {
    const options: RequestOptions = { method, signal, headers: { "content-type": contentType(method, body) } };
    await config.applyToHTTPSOptions(options);
    // The library makes a new agent for each call, which would mean a TLS handshake for each.
    if (!proxyUrl) options.agent = agent;
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(server.replace(/\/$/, "") + path, options, resolve)
        .on("error", reject)
        .end(body && JSON.stringify(body));
    });
    const status = response.statusCode ?? 0;
    if (status < 300) return response;
    const reply = await text(response);
    const reason = response.headers["content-type"] === "application/json" ? JSON.parse(reply).message : reply.trim();
    throw new EnvvError(CODES[status] ?? (status < 500 ? "invalid" : "unreachable"), `${reason} (HTTP ${status})`);
  }

  return {
    namespace: POD_NAMESPACE || (!KUBECONFIG && config.contexts[0]?.namespace) || SYSTEM_NAMESPACE,
    call: (method, path, body) =>
      open(method, path, AbortSignal.timeout(CLUSTER_CALL_MS), body).then(text).then(JSON.parse).catch(unreachable),
    stream: (path, signal) => open("GET", path, signal).catch(unreachable),
  };
}

function contentType(method: string, body?: object): string {
  if (method !== "PATCH") return "application/json";
  return Array.isArray(body) ? "application/json-patch+json" : "application/merge-patch+json";
}

function unreachable(error: unknown): never {
  if (error instanceof EnvvError) throw error;
  throw new EnvvError("unreachable", `no answer from the API server: ${asEnvvError(error).message}`);
}
