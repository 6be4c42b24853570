import { setFlagsFromString } from "node:v8";

/** For an agent that stays. V8 would trade memory for speed as applies add up, and the agent only ever waits on I/O. */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--optimize-for-size");
  setFlagsFromString("--no-opt");
}
