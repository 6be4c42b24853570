import type { Logger } from "pino";
import { REVOKED_CONFIG_MAP } from "../../core/chio-names.ts";
import { asEnvvError } from "../../core/errors.ts";
import { SECOND } from "../../core/limits.ts";
import type { Cluster, ClusterObject } from "../cluster.ts";
import { mirror } from "../mirror.ts";
import { unlessGone } from "./records.ts";

/** A webhook whose clock is a little behind ours must not see a token come back to life. */
const SKEW_MS = 5 * SECOND;

/** What can be a ConfigMap's key. */
export const isListable = (id: string): boolean => /^[\w-][\w.-]{0,252}$/.test(id);

/** Keeps the ConfigMap of ids that the webhooks deny. An id leaves it at its expiry, and for no other reason. */
export class Denylist {
  readonly listed: Promise<void>;
  private readonly path: string;
  private stored = new Map<string, string>();
  /** Written again if the ConfigMap loses them. */
  private readonly wanted = new Map<string, string>();
  private lastWrite: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly cluster: Cluster,
    { log, signal, onChange }: { log: Logger; signal: AbortSignal; onChange(): void },
  ) {
    this.path = `/api/v1/namespaces/${cluster.namespace}/configmaps`;
    const warn = (error: unknown): void => {
      if (!signal.aborted) log.warn({ error: asEnvvError(error).message }, "can't keep the list of revoked ids");
    };
    this.listed = new Promise((onListed) => {
      mirror<ClusterObject & { data?: object }>(cluster, {
        path: this.path,
        selector: { fieldSelector: `metadata.name=${REVOKED_CONFIG_MAP}` },
        onChange: (current) => {
          this.stored = new Map(Object.entries(current?.data ?? {}));
          onChange();
        },
        onListed,
        onError: warn,
        signal,
      });
    });
    const sweep = (): void => {
      const again = (): unknown => signal.aborted || setTimeout(sweep, SECOND).unref();
      this.deny({}).catch(warn).finally(again);
    };
    void this.listed.then(sweep);
  }

  has(id: string): boolean {
    return this.wanted.has(id) || this.stored.has(id);
  }

  /** Resolves once these ids, each with its `expires_at`, are in the ConfigMap. Those that come together share a write. */
  deny(ids: Record<string, number>): Promise<void> {
    for (const [id, expiresAt] of Object.entries(ids)) if (isListable(id)) this.wanted.set(id, String(expiresAt));
    const write = this.lastWrite.then(() => this.write());
    this.lastWrite = write.catch(() => {});
    return write;
  }

  private async write(): Promise<void> {
    const isOver = (expiresAt: string): boolean =>
      /^\d+$/.test(expiresAt) && Date.now() >= +expiresAt * SECOND + SKEW_MS;
    for (const [id, expiresAt] of this.wanted) if (isOver(expiresAt)) this.wanted.delete(id);
    const added = [...this.wanted].filter(([id]) => !this.stored.has(id));
    const pruned = [...this.stored].flatMap(([id, expiresAt]) => (isOver(expiresAt) ? [[id, null] as const] : []));
    if (added.length + pruned.length === 0) return;
    const patch = { data: Object.fromEntries([...added, ...pruned]) };
    const whole = () => ({ metadata: { name: REVOKED_CONFIG_MAP }, data: Object.fromEntries(this.wanted) });
    type Written = { data?: object };
    const written =
      (await this.cluster.call<Written>("PATCH", `${this.path}/${REVOKED_CONFIG_MAP}`, patch).catch(unlessGone)) ??
      (await this.cluster.call<Written>("POST", this.path, whole()));
    this.stored = new Map(Object.entries(written.data ?? {}));
  }
}
