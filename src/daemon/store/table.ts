interface Backing {
  keyOf(id: string): string;
  put(key: string, value: unknown): void;
}

/** Live records of one kind, held in memory. A row that is changed in place must be `set` again. */
export class Table<Row> {
  private readonly rows = new Map<string, Row>();
  /** A blinded key costs an HMAC, so it is worked out once. */
  private readonly keys = new Map<string, string>();

  constructor(
    loaded: [id: string, row: Row, key: string][],
    private readonly backing: Backing,
  ) {
    for (const [id, row, key] of loaded) {
      this.rows.set(id, row);
      this.keys.set(id, key);
    }
  }

  get size(): number {
    return this.rows.size;
  }

  get(id: string): Row | undefined {
    return this.rows.get(id);
  }

  values(): MapIterator<Row> {
    return this.rows.values();
  }

  set(id: string, row: Row): Row {
    const key = this.keys.get(id) ?? this.backing.keyOf(id);
    this.backing.put(key, [id, row]);
    this.keys.set(id, key);
    this.rows.set(id, row);
    return row;
  }

  delete(id: string): void {
    const key = this.keys.get(id);
    if (key === undefined) return;
    this.backing.put(key, undefined);
    this.keys.delete(id);
    this.rows.delete(id);
  }
}
