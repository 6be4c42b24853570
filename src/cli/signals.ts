/** Aborts on the first SIGINT or SIGTERM, for a command that then ends in good order. A second one ends it at once. */
export function stopSignal(signals: NodeJS.Signals[] = ["SIGINT", "SIGTERM"]): AbortSignal {
  const controller = new AbortController();
  const stop = (signal: NodeJS.Signals): void => {
    for (const name of signals) process.off(name, stop);
    controller.abort(signal);
  };
  for (const name of signals) process.on(name, stop);
  return controller.signal;
}
