const encoder = new TextEncoder();
const lenient = new TextDecoder("utf-8", { ignoreBOM: true });
const strict = new TextDecoder("utf-8", { ignoreBOM: true, fatal: true });

/** Up to this length, a loop over ASCII is several times quicker than a call of the encoder. */
const SHORT = 64;

export function encodeText(text: string): Uint8Array {
  if (text.length > SHORT) return encoder.encode(text);
  const data = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) {
    const unit = text.charCodeAt(i);
    if (unit > 127) return encoder.encode(text);
    data[i] = unit;
  }
  return data;
}

/** Bytes that are not UTF-8 become U+FFFD. */
export function decodeText(data: Uint8Array): string {
  return lenient.decode(data);
}

/** It throws for bytes that are not UTF-8. */
export function decodeExactText(data: Uint8Array): string {
  return strict.decode(data);
}
