// A chosen file as the values of an input, read as the command line reads one.

import {misfit} from './editor.js';

const pieceSize = 256 << 10, valueLimit = 64 << 20;

async function bytesOf(blob, picker) {
  try {
    return new Uint8Array(await blob.arrayBuffer());
  } catch {
    throw misfit(picker, 'The file has changed since it was chosen, or cannot be read. Choose it again.');
  }
}

function textOf(decoder, data, picker, options) {
  try {
    return decoder.decode(data, options);
  } catch {
    throw misfit(picker, 'The file is not UTF-8 text.');
  }
}

export async function wholeFile({picker, asText, convert}) {
  if (picker.files[0].size > valueLimit) throw misfit(picker, 'The file is over the limit of 64 MiB for one value.');
  const data = await bytesOf(picker.files[0], picker);
  return convert(asText ? textOf(new TextDecoder('utf-8', {fatal: true}), data, picker) : data);
}

// fileValues yields text by the line, and other data in pieces.
export async function* fileValues({picker, asText, skipsBlanks, convert, signal}) {
  const pieces = piecesOf(picker, signal);
  for await (const value of asText ? linesOf(pieces, picker) : pieces) if (!skipsBlanks || value.trim()) yield convert(value);
}

async function* piecesOf(picker, signal) {
  const [file] = picker.files;
  // Reading even an empty file finds out whether it has changed.
  for (let at = 0; at < Math.max(file.size, 1); at += pieceSize) {
    signal.throwIfAborted();
    const piece = await bytesOf(file.size ? file.slice(at, at + pieceSize) : file, picker);
    if (piece.length) yield piece;
  }
}

async function* linesOf(pieces, picker) {
  const decoder = new TextDecoder('utf-8', {fatal: true});
  let begun = '', afterReturn = false;
  for await (const piece of pieces) {
    const text = textOf(decoder, piece, picker, {stream: true});
    const lines = (afterReturn ? text.replace(/^\n/, '') : text).split(/\r\n?|\n/);
    lines[0] = begun + lines[0];
    [begun, afterReturn] = [lines.pop(), text.endsWith('\r')];
    yield* lines;
  }
  begun += textOf(decoder, undefined, picker);
  if (begun) yield begun;
}
