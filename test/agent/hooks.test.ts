import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { addHost } from "../support/host.ts";
import { approveAll, eventually, hubWith, running, shown } from "./live-hub.ts";

test("a validator that works in place sees the new file, and its failure restores the old with no reload", async () => {
  const hub = await hubWith("app");
  const host = await addHost(
    hub,
    (own) => [
      { id: "app", validate: `${own.note("app")}; test -e ${own.path("go")}`, reload: `touch ${own.path("reloaded")}` },
    ],
    { approval: "required" },
  );
  host.write("app", "old");
  await host.once();
  await approveAll(hub);
  expect(await host.once()).toMatchObject({ app: { state: "failed" } });
  expect([host.read("app"), host.noted(), host.ls()]).toEqual(["old", ["new"], ["app"]]);
  expect(await hub.requests()).toMatchObject([{ state: "approved" }]);
  host.write("go", "");
  expect(await host.once()).toMatchObject({ app: { state: "in_sync" } });
  expect(host.ls()).toEqual(["app", "go", "reloaded"]);
});

test("a failed reload restores the old bytes and reloads again, and they wait for a retry", async () => {
  const hub = await hubWith("app");
  const host = await addHost(hub, (own) => [
    { id: "app", reload: `${own.note("app")}; grep -q old ${own.path("app")}` },
  ]);
  host.write("app", "old");
  await host.once();
  expect((await host.once()).app).toMatchObject({
    state: "failed",
    reason: expect.stringMatching(/reload exited with 1/),
  });
  expect([host.read("app"), host.noted()]).toEqual(["old", ["new", "old"]]);
  await hub.owner.call("node/retry", { node: host.name, target: "app" });
  await host.once();
  expect(host.noted()).toEqual(["new", "old", "new", "old"]);
});

test("a rollback removes a file that was not there, and says if the service is still down", async () => {
  const hub = await hubWith("app");
  const host = await addHost(hub, [{ id: "app", health: "exit 3" }]);
  expect((await host.once()).app.reason).toContain("health exited with 3; after the rollback, health exited with 3");
  expect(host.ls()).toEqual([]);
});

test("health is tried again while a service starts", async () => {
  const hub = await hubWith("app");
  const host = await addHost(hub, (own) => [
    { id: "app", health: `${own.note("app")}; test $(wc -l < ${own.dir}/noted) = 3`, health_tries: 5 },
  ]);
  expect(await host.once()).toMatchObject({ app: { state: "in_sync" } });
  expect(host.noted()).toHaveLength(3);
});

const five = ["a", "b", "c", "d", "e"];

test("five targets that share a reload command run it once", async () => {
  const hub = await hubWith(...five);
  const host = await addHost(hub, (own) =>
    five.map((id) => ({ id, validate: "test -s %s", reload: own.note(...five) })),
  );
  await host.once();
  expect(host.noted()).toEqual(["new".repeat(5)]);
});

test("of targets that share a reload, only the invalid and the unhealthy one stay old", async () => {
  const hub = await hubWith(...five);
  const own = { b: { validate: "false %s" }, d: { health: "false" } };
  const host = await addHost(hub, (it) => five.map((id) => ({ id, reload: it.note(...five), ...own[id] })));
  for (const id of five) host.write(id, "-");
  const units = await host.once();
  expect(five.map((id) => units[id].state)).toEqual(["in_sync", "failed", "in_sync", "failed", "in_sync"]);
  expect(host.noted().at(-1)).toBe("new-new-new");
});

test("a hanging hook or a broken template holds up no other target, now or later", async () => {
  const hub = await hubWith("slow", "sharing", "other");
  await hub.setFile("web", "broken", "{{ MISSING }}");
  const host = await addHost(hub, (own) => [
    {
      id: "slow",
      validate: `until test -e ${own.path("go")}; do sleep 0.05; done # %s`,
      reload: "true",
      timeout_seconds: 40,
    },
    { id: "sharing", reload: "true" },
    { id: "broken" },
    { id: "other" },
  ]);
  running(host);
  await eventually(() => [host.read("sharing"), host.read("other")]).toEqual(["new", "new"]);
  await hub.setSecrets("web", { V: "newer" });
  await eventually(() => [host.read("sharing"), host.read("other")]).toEqual(["newer", "newer"]);
  expect([host.read("slow"), host.read("broken")]).toEqual([null, null]);
  host.write("go", "");
  await eventually(() => host.read("slow")).toBe("newer");
});

test("at its time limit a hook is ended with its whole process group", async () => {
  const hub = await hubWith("app");
  const host = await addHost(hub, (own) => [
    { id: "app", validate: `sleep 100 & echo $! > ${own.path("pid")}; wait # %s`, timeout_seconds: 0.5 },
  ]);
  expect((await host.once()).app.reason).toContain("validate timed out after 0.5s");
  const stat = `/proc/${host.read("pid").trim()}/stat`;
  await eventually(() => !existsSync(stat) || / Z /.test(readFileSync(stat, "utf8"))).toBe(true);
});

test("a reload that leaves a process in the background, or prints a flood, is not waited for", async () => {
  const hub = await hubWith("app");
  const host = await addHost(hub, (own) => [
    { id: "app", reload: `head -c 20000000 /dev/zero; sleep 100 & echo $! > ${own.path("pid")}` },
  ]);
  expect((await host.spawn("run --once").done).code).toBe(0);
  expect(process.kill(Number(host.read("pid")))).toBe(true);
});

test("what a hook quotes of the old, the new or another file reaches no log, journal or audit row", async () => {
  const hub = await hubWith("other");
  await hub.setSecrets("web", { V: "neighbourly", NEXT: "quixotic" });
  await hub.setFile("web", "app", "password {{ NEXT }}\n");
  const host = await addHost(hub, (own) => [
    { id: "other" },
    { id: "app", validate: `echo unexpected token in %s:1; cut -c 11-15 %s; cat ${own.path("*")}; false` },
  ]);
  host.write("app", "password zymurgy\n");
  host.write("other", "neighbourly");
  const journals = [];
  const log = (line) => journals.push(line, readFileSync(join(host.stateDir, "journal/app.jsonl"), "utf8"));
  expect((await host.once({ log })).app.reason).toContain(`unexpected token in ${host.path("app")}:1 | ***`);
  const everything = JSON.stringify([journals, await hub.audit(), await shown(hub, host, "app")]);
  expect(everything).not.toMatch(/uixo|zymu|neigh/);
});
