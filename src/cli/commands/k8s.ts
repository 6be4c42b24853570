import { type Command, InvalidArgumentError } from "commander";
import { SYSTEM_NAMESPACE } from "../../core/chio-names.ts";
import { SECOND } from "../../core/limits.ts";
import type { InstallOptions } from "../../webhook/manifests/prepare.ts";

declare const ENVV_VERSION: string;

export function register(program: Command): void {
  const k8s = program.command("k8s").description("Install and run envv in a Kubernetes cluster");
  k8s
    .command("manifests")
    .description("Print everything that a cluster needs, for kubectl apply -f -")
    .option("--trusted-key <key...>", "public key of an issuer to trust (default: $CHIO_WEBHOOK_TRUSTED_KERNEL_KEYS)")
    .option("--scope <scope...>", "scope that every pod must hold (default: $CHIO_WEBHOOK_REQUIRED_SCOPES)")
    .option("--image <image>", "image built from deploy/Dockerfile", `envv:${ENVV_VERSION}`)
    .option("--namespace <name>", "namespace to run in", SYSTEM_NAMESPACE)
    .option("--cert-manager", "have cert-manager issue the serving certificate")
    .action(printManifests);
  registerWebhook(k8s);
  registerWebhook(program);
}

function registerWebhook(parent: Command): void {
  parent
    .command("webhook")
    .description("Run the admission webhook, configured by its environment variables")
    .option("--host <address>", "address to listen on (default: all)")
    .option("--drain <seconds>", "how long to keep answering after SIGTERM", seconds, 5)
    .action(async ({ host, drain }: { host?: string; drain: number }) => {
      const { serveWebhook } = await import("../../webhook/serve.ts");
      await serveWebhook({ host, drainMs: drain * SECOND });
    });
}

function seconds(text: string): number {
  if (!/^\d{1,4}(\.\d+)?$/.test(text)) throw new InvalidArgumentError("It must be a number of seconds.");
  return Number(text);
}

async function printManifests(options: InstallOptions): Promise<void> {
  const { prepareInstall } = await import("../../webhook/manifests/prepare.ts");
  const { manifestFiles, manifestText } = await import("../../webhook/manifests/files.ts");
  const install = await prepareInstall(options, process.env);
  process.stdout.write(manifestText(Object.values(manifestFiles(install)).flat()));
}
