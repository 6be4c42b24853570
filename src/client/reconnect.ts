import { SECOND } from "../core/limits.ts";

const FIRST_RETRY_MS = SECOND / 2;
const LAST_RETRY_MS = 10 * SECOND;

/** The pause after a failed beat. It doubles, and is jittered so that a fleet does not return at once. */
export function reconnectDelay(failures: number): number {
  return Math.min(LAST_RETRY_MS, FIRST_RETRY_MS * 2 ** failures) * (0.1 + 0.9 * Math.random());
}
