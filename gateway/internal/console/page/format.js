// Numbers as people read them.

const short = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});

export const number = value => short.format(value);
export const count = (value, noun) => `${value.toLocaleString('en')} ${noun}${value === 1 ? '' : 's'}`;
export const rate = value => `${number(value)}/s`;
export const clock = time => new Date(time).toLocaleTimeString();
export const moment = time => new Date(time).toLocaleString(undefined, {dateStyle: 'medium', timeStyle: 'medium'});

export function duration(seconds) {
  if (seconds === 0) return '–';
  if (seconds < 0.001) return `${Math.round(seconds * 1e6)} µs`;
  if (seconds < 0.9995) return `${number(seconds * 1000)} ms`;
  if (seconds < 120) return `${number(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${number(seconds / 3600)} h`;
}

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log10(size || 1) / 3), 4);
  return `${number(size / 1000 ** power)} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

// kindOf says how the values of a media type are typed and shown.
export function kindOf(mediaType) {
  const type = mediaType.split(';')[0].trim().toLowerCase();
  if (type === '*/*') return 'any';
  if (type === 'application/json' || type.endsWith('+json') || type.endsWith('msgpack')) return 'json';
  return type.startsWith('text/') ? 'text' : 'bytes';
}
