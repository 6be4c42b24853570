import { closeSync, fsyncSync, openSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { getSystemErrorMap } from "node:util";
import { asEnvvError, EnvvError } from "../core/errors.ts";

// The agent's file work is synchronous: it is short, and nothing of ours can come between a check and a swap.

export function withFile<Result>(path: string, flags: string | number, work: (fd: number) => Result): Result {
  const fd = openSync(path, flags, 0o600);
  try {
    return work(fd);
  } finally {
    closeSync(fd);
  }
}

/** Makes the names of these files durable. */
export function syncFolders(paths: readonly string[]): void {
  for (const folder of new Set(paths.map(dirname))) withFile(folder, "r", fsyncSync);
}

/** For the state folder, whose lock makes a fixed temporary name safe. */
export function replaceFile(path: string, text: string): void {
  const temporary = `${path}.new`;
  try {
    withFile(temporary, "w", (fd) => {
      writeFileSync(fd, text);
      fsyncSync(fd);
    });
    renameSync(temporary, path);
  } catch (error) {
    rmSync(temporary, { force: true });
    throw error;
  }
  syncFolders([path]);
}

export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException).code;
}

/** Runs `work`, and puts a system error into words: `can't write /etc/app.env: no space left on device`. */
export function attempt<Result>(action: string, work: () => Result, hint?: string): Result {
  try {
    return work();
  } catch (error) {
    if (error instanceof EnvvError) throw error;
    const cause = getSystemErrorMap().get((error as NodeJS.ErrnoException).errno ?? 0)?.[1];
    const code = codeOf(error) === "ENOENT" ? "not_found" : "failed";
    throw new EnvvError(code, `can't ${action}: ${cause ?? asEnvvError(error).message}`, hint);
  }
}

/** An error as one line, for a log or the hub. */
export function reasonOf(error: unknown): string {
  const { message, hint } = asEnvvError(error);
  return hint ? `${message}; ${hint}` : message;
}
