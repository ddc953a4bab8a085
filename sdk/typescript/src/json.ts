// JSON in which no integer is rounded. Such an integer passes the platform's parser as a string that begins with MARK.

const MARK = `integer-${crypto.getRandomValues(new BigUint64Array(1))[0]}:`;
const MARKED = new RegExp(`"${MARK}([^"]+)"`, "g");
/** An escape, a quote, or a number. */
const TOKEN = /\\.|"|-?\d[\d.eE+-]*/g;

/** Returns a number if that holds n exactly. */
export function narrow(n: bigint): number | bigint {
  return Number.isSafeInteger(Number(n)) ? Number(n) : n;
}

/** An integer beyond Number.MAX_SAFE_INTEGER becomes a bigint. */
export function parseJSON(text: string): unknown {
  if (!/(^|[^\d.])\d{16}/.test(text)) return JSON.parse(text);
  let inString = false;
  const marked = text.replace(TOKEN, (token) => {
    if (token === '"') inString = !inString;
    return !inString && /^-?[1-9]\d{15,}$/.test(token) ? `"${MARK}${token}"` : token;
  });
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === "string" && value.startsWith(MARK) ? narrow(BigInt(value.slice(MARK.length))) : value,
  );
}

/** It also takes bigints, and bytes, which become base64. It throws for what JSON.stringify would silently lose. */
export function stringifyJSON(value: unknown): string {
  if (typeof value === "string" || Number.isSafeInteger(value)) return JSON.stringify(value);
  const text: string | undefined = JSON.stringify(value, replace);
  if (text === undefined) throw new TypeError(`JSON has no ${typeof value}`);
  return text.replace(MARKED, "$1");
}

function replace(this: Record<string, unknown>, key: string, value: unknown): unknown {
  if (typeof value === "bigint") return MARK + value;
  if (typeof value === "number") {
    if (!Number.isFinite(value)) throw new TypeError(`JSON has no ${value}`);
    // This number may already have been rounded. With an exponent, no reader takes it for an exact integer.
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? MARK + value.toExponential() : value;
  }
  if (typeof value !== "object" || value === null) return value;
  const original = this[key]; // value is the result of toJSON, which Node's Buffer has
  if (original instanceof Uint8Array) return base64(original);
  if (ArrayBuffer.isView(value) && Symbol.iterator in value) return [...(value as Iterable<unknown>)];
  if (Symbol.toStringTag in value || Symbol.asyncIterator in value) {
    throw new TypeError(`JSON has no ${Object.prototype.toString.call(value)}`);
  }
  return value;
}

function base64(data: Uint8Array): string {
  let binary = "";
  for (let at = 0; at < data.length; at += 8192) binary += String.fromCharCode(...data.subarray(at, at + 8192));
  return btoa(binary);
}
