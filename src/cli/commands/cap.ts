import type { Command } from "commander";
import { command } from "../command.ts";
import { register as registerInspect } from "./cap-inspect.ts";

export function register(program: Command): void {
  const cap = command(program, "cap", "Work with the capability tokens that pods present");
  registerInspect(cap);
}
