import { setImmediate } from "node:timers/promises";
import type { Store } from "./store/store.ts";

const SLICE_MS = 8;

/** Does long work in slices, so that beats and commands are served in between and no batch grows large. */
export async function paced<Item>(store: Store, items: Iterable<Item>, work: (item: Item) => void): Promise<void> {
  let sliceEnd = performance.now() + SLICE_MS;
  for (const item of items) {
    work(item);
    if (performance.now() < sliceEnd) continue;
    await Promise.all([store.durable(), setImmediate()]);
    sliceEnd = performance.now() + SLICE_MS;
  }
}
