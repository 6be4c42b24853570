import { backoff } from "../core/backoff.ts";
import { SECOND } from "../core/limits.ts";

const FIRST_RETRY_MS = SECOND / 2;
const LAST_RETRY_MS = 10 * SECOND;

/** The pause after a failed beat. It doubles, and is jittered so that a fleet does not return at once. */
export function reconnectDelay(failures: number): number {
  return backoff(failures, FIRST_RETRY_MS, LAST_RETRY_MS) * (0.1 + 0.9 * Math.random());
}
