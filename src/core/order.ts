/** Compares by code units and not by locale, so that hub, reviewer and host agree on an order. */
export function by<Item>(keyOf: (item: Item) => string): (a: Item, b: Item) => number {
  return (a, b) => (keyOf(a) < keyOf(b) ? -1 : 1);
}
