import { reasonOf } from "./disk.ts";
import { checkHealth, runHook } from "./hook.ts";
import { APPLIED, clip, finish, type Host, type Job, runForAll, tryTo } from "./job.ts";
import { type Failure, record } from "./journal.ts";
import { spend } from "./spent.ts";
import { backUp, checkUnchanged, restore, swap } from "./swap.ts";

/** Swaps validated units in one by one, then reloads and checks them together. */
export async function commit(host: Host, jobs: readonly Job[]): Promise<void> {
  const written: Job[] = [];
  for (const job of jobs) if (write(host, job) && (await accept(host, job))) written.push(job);
  await activate(host, written);
}

function write(host: Host, job: Job): boolean {
  const { target, files } = job.plan;
  let outcome: Failure["outcome"] = "error";
  try {
    backUp(files);
    record(host.config.state_dir, target, { step: "write" });
    outcome = "refused";
    for (const file of files) checkUnchanged(file);
  } catch (error) {
    finish(host, job, { outcome, reason: reasonOf(error) });
    return false;
  }
  try {
    swap(files);
    return true;
  } catch (error) {
    abandon(host, job, { outcome: "error", reason: reasonOf(error) });
    return false;
  }
}

/** Runs the validators that need the files in place. Once they pass, the write counts and the approval is spent. */
export async function accept(host: Host, job: Job): Promise<boolean> {
  const invalid = (await runForAll(host, "validate", [job], (plan) => plan.validate_in_place, runHook)).get(job);
  try {
    if (invalid) abandon(host, job, { outcome: "invalid_in_place", reason: invalid });
    else spend(host.config.state_dir, job.plan.spends, host.now());
    return !invalid;
  } catch (error) {
    abandon(host, job, { outcome: "error", reason: reasonOf(error) });
    return false;
  }
}

export async function activate(host: Host, jobs: readonly Job[]): Promise<void> {
  for (const { plan } of jobs) {
    if (plan.reload.length > 0) tryTo(host, () => record(host.config.state_dir, plan.target, { step: "reload" }));
  }
  let live = jobs;
  while (live.length > 0) {
    let failed = await runForAll(host, "reload", live, (plan) => plan.reload, runHook);
    if (failed.size === 0) failed = await checkAll(host, live);
    if (failed.size === 0) break;
    // The rest may share a service with those that failed, so they go round again once it is back as it was.
    await rollBack(host, failed);
    live = live.filter((job) => !failed.has(job));
  }
  for (const job of live) finish(host, job, APPLIED);
}

/** Unlike reloads, health checks run side by side. */
async function checkAll(host: Host, jobs: readonly Job[]): Promise<Map<Job, string>> {
  const hooks = new Map(jobs.flatMap(({ plan }) => plan.health).map((hook) => [hook.command, hook]));
  const endings = new Map(
    await Promise.all([...hooks].map(async ([command, hook]) => [command, await checkHealth(hook)] as const)),
  );
  return runForAll(
    host,
    "health",
    jobs,
    (plan) => plan.health,
    async ({ command }) => endings.get(command) ?? null,
  );
}

/** Undoes a write that no service has been told of. */
export function abandon(host: Host, job: Job, failure: Failure): void {
  const trouble = putBack(host, job, failure);
  finish(host, job, { ...failure, reason: [...trouble, failure.reason].join("; ") });
}

/** Undoes writes that a service may have read: restores the files, reloads again, and says if that did not help. */
export async function rollBack(host: Host, reasons: ReadonlyMap<Job, string>): Promise<void> {
  const outcome = "rolled_back";
  const troubles = new Map([...reasons].map(([job, reason]) => [job, putBack(host, job, { outcome, reason })]));
  const jobs = [...reasons.keys()];
  const down = await runForAll(host, "reload", jobs, (plan) => plan.reload, runHook);
  const reloaded = jobs.filter((job) => !down.has(job));
  const sick = await checkAll(host, reloaded);
  for (const [job, trouble] of troubles) {
    const after = down.get(job) ?? sick.get(job);
    const reason = [...trouble, reasons.get(job), ...(after ? [`after the rollback, ${after}`] : [])].join("; ");
    finish(host, job, { outcome, reason });
  }
}

/** Returns what could not be restored, in words. */
function putBack(host: Host, { plan }: Job, { outcome, reason }: Failure): string[] {
  tryTo(host, () => record(host.config.state_dir, plan.target, { step: "undo", outcome, reason: clip(reason) }));
  return plan.files.flatMap((file) => {
    const copy =
      file.base_sha256 === null || file.base_sha256 === file.sha256 ? "" : ` (the old file is ${file.backup})`;
    try {
      return restore(file) ? [] : [`${file.path} was edited meanwhile, and is left as it is${copy}`];
    } catch (error) {
      return [reasonOf(error) + copy];
    }
  });
}
