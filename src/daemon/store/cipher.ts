import sodium from "sodium-native";

const NONCE = sodium.crypto_aead_xchacha20poly1305_ietf_NPUBBYTES;
const TAG = sodium.crypto_aead_xchacha20poly1305_ietf_ABYTES;

/** XChaCha20-Poly1305 as nonce, ciphertext, tag. `place` is authenticated, so a value opens only where it was put. */
export function seal(key: Buffer, place: string, plain: Buffer): Buffer {
  const sealed = Buffer.allocUnsafe(NONCE + plain.length + TAG);
  const nonce = sealed.subarray(0, NONCE);
  sodium.randombytes_buf(nonce);
  sodium.crypto_aead_xchacha20poly1305_ietf_encrypt(
    sealed.subarray(NONCE),
    plain,
    Buffer.from(place),
    null,
    nonce,
    key,
  );
  return sealed;
}

/** Null unless `sealed` is what `seal` made with this key and place. */
export function unseal(key: Buffer, place: string, sealed: Buffer): Buffer | null {
  try {
    const plain = Buffer.allocUnsafe(sealed.length - NONCE - TAG);
    const [nonce, text] = [sealed.subarray(0, NONCE), sealed.subarray(NONCE)];
    sodium.crypto_aead_xchacha20poly1305_ietf_decrypt(plain, null, text, Buffer.from(place), nonce, key);
    return plain;
  } catch {
    return null;
  }
}
