// Breaks the rules and removes the guards, one at a time, and fails unless a test notices each.
import { parseArgs } from "node:util";
import { mutateGuards } from "./mutate/removals.js";
import { mutateRules } from "./mutate/rules.js";

const PASSES = { rules: mutateRules, guards: mutateGuards };

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { incremental: { type: "boolean", default: false }, only: { type: "string", default: "" } },
});
const missed = [];
for (const name of positionals.length > 0 ? positionals : Object.keys(PASSES)) {
  if (!Object.hasOwn(PASSES, name)) throw new Error(`there is no pass ${name}: choose rules or guards`);
  missed.push(...(await PASSES[name]({ ...values, only: new RegExp(values.only) })));
}
console.log(missed.length > 0 ? `\nNot caught:\n${missed.join("\n")}` : "\nEvery mutant was caught.");
process.exitCode = missed.length > 0 ? 1 : 0;
