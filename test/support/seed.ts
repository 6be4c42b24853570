import fc from "fast-check";

fc.configureGlobal({ seed: Number(process.env.ENVV_TEST_SEED ?? 8743) });
