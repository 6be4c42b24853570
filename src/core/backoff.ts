/** The pause that follows so many earlier failures: it doubles from `firstMs`, up to `lastMs`. */
export function backoff(failures: number, firstMs: number, lastMs: number): number {
  return Math.min(firstMs * 2 ** failures, lastMs);
}
