import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, vi } from "vitest";
import { cleanEnv } from "../support/cli.ts";
import { launcher } from "../support/programs.ts";

/** Runs a shell command in tmux, where `envv` is the built one. Its exit code then shows as `[exit N]`. */
export async function inTerminal(script, { dir, env, onTestFinished }) {
  const socket = join(dir, randomUUID().slice(0, 8));
  const options = { env: cleanEnv({ ...env, CI: "", NODE: process.execPath, LAUNCHER: launcher }) };
  const tmux = async (...args) =>
    (await promisify(execFile)("tmux", ["-u", "-f", "/dev/null", "-S", socket, ...args], options)).stdout;
  const whole = `envv() { "$NODE" "$LAUNCHER" "$@"; }; ${script}; echo "[exit $?]"; exec cat`;
  await tmux("new-session", "-d", "-x", "120", "-y", "50", "bash", "-c", whole);
  onTestFinished(() => tmux("kill-server").finally(() => rmSync(socket, { force: true })));
  return {
    /** Text, or the names of keys such as `Enter` and `C-c`. */
    keys: (...keys) => tmux("send-keys", ...keys),
    /** Resolves with the screen once it holds `text`. */
    sees: (text) =>
      vi.waitFor(
        async () => {
          const screen = await tmux("capture-pane", "-p", "-J");
          expect(screen).toContain(text);
          return screen;
        },
        { timeout: 30_000 },
      ),
  };
}
