import { publicKeyOf } from "../../src/core/ed25519.ts";
import { sha256 } from "../../src/core/hash.ts";
import { signerOf } from "../../src/core/signature.ts";

/** The same pair for the same name. */
export const keyPair = (name) => ({ key: publicKeyOf(sha256(name)), sign: signerOf(sha256(name)) });
