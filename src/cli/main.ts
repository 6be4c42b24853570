import { Command } from "commander";

declare const ENVV_VERSION: string;

await new Command("envv").version(ENVV_VERSION).parseAsync();
