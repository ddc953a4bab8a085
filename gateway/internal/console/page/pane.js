// The pane of one output. It shows the newest values, and keeps all for download.

import {badge, el, fill, setText} from './dom.js';
import {bytes, count, kindOf} from './format.js';
import {tree} from './tree.js';

const textShown = 20_000, treesShown = 100, mediaShown = 8;
const decoder = new TextDecoder('utf-8', {ignoreBOM: true});

export class Pane {
  #fresh = [];
  #stored = [];
  #text = '';
  #media = [];
  #urls = new Set();
  #values = 0;
  #size = 0;
  #state = 'open';
  #stale = true;

  // lines says that each value of the port is a line. Otherwise values are pieces, and nothing comes between them.
  constructor({name, unary}, lines) {
    Object.assign(this, {name, unary, lines, flag: el('span'), summary: el('span.muted'), note: el('small', {hidden: true}), body: el('div.output', {tabIndex: 0})});
    this.download = el('button.quiet', {hidden: true, onclick: () => this.#save()}, 'Download');
    this.node = el('div.card.pane', el('div.row', el('span.status', el('h3', name), this.flag, this.summary), this.download), this.note, this.body);
    this.node.dataset.port = name;
  }

  add(chunk) {
    this.#fresh.push(chunk);
    this.#stale = true;
  }

  end(whole) {
    if (this.#state === 'open') [this.#state, this.#stale] = [whole ? 'ended' : 'incomplete', true];
  }

  release() {
    for (const url of this.#urls) URL.revokeObjectURL(url);
  }

  paint() {
    if (!this.#stale) return;
    const follows = this.body.scrollHeight - this.body.scrollTop - this.body.clientHeight < 40;
    const byKind = Object.groupBy(this.#fresh, ({type}) => kindOf(type));
    if (this.#fresh.length) {
      this.type ??= this.#fresh[0].type;
      this.#stored.push(new Blob(this.#fresh.flatMap(({data}) => this.lines ? [data, '\n'] : [data])));
      this.#values += this.#fresh.length;
      this.#size += this.#stored.at(-1).size;
    }
    if (byKind.text) this.#showText(byKind.text);
    if (byKind.json) this.#showTrees(byKind.json);
    this.#showMedia(byKind.bytes ?? []);
    [this.#fresh, this.#stale] = [[], false];
    fill(this.flag, badge(this.#state));
    setText(this.summary, this.#values ? `${count(this.#values, 'value')} · ${bytes(this.#size)}` : 'no value');
    this.download.hidden = !this.#values;
    if (follows && this.#values > 1) this.body.scrollTop = this.body.scrollHeight;
  }

  #showText(chunks) {
    const text = this.#text + chunks.map(({data}) => decoder.decode(data) + (this.lines ? '\n' : '')).join('');
    this.#text = text.slice(-textShown);
    this.text ??= this.body.appendChild(el('pre'));
    this.text.textContent = this.#text;
    if (text.length > textShown) this.#tell('Only the end is shown. The download has it all.');
  }

  #showTrees(chunks) {
    this.trees ??= this.body.appendChild(el('div'));
    this.trees.append(...chunks.slice(-treesShown).map(chunk => treeOf(chunk, this.unary ? 2 : 0)));
    while (this.trees.childElementCount > treesShown) this.trees.firstChild.remove();
    if (this.#values > treesShown) this.#tell(`Only the last ${treesShown} values are shown. The download has them all.`);
  }

  // A value that begins as the first one did is a new picture or sound, and any other a further piece.
  #showMedia(chunks) {
    for (const {type, data} of chunks.filter(chunk => /^(image|audio|video)\//i.test(chunk.type))) {
      const start = type + data.subarray(0, 4);
      this.signature ??= start;
      if (start === this.signature && data.some((byte, i) => i < 4 && byte !== data[0]) || type !== this.#media.at(-1)?.type) this.#media.push({type, parts: []});
      this.#media.at(-1).parts.push(data);
    }
    for (const old of this.#media.splice(0, this.#media.length - mediaShown)) {
      old.node?.remove();
      URL.revokeObjectURL(old.node?.src);
    }
    for (const item of this.#media.slice(0, this.#state === 'open' ? -1 : undefined).filter(({node}) => !node)) {
      const src = this.#urlOf(item.parts, item.type), tag = item.type.slice(0, 5).toLowerCase();
      item.node = tag === 'image' ? el('img', {src, alt: `The output ${this.name}`}) : el(tag, {src, controls: true});
      this.body.append(item.node);
    }
  }

  #tell(text) {
    Object.assign(this.note, {hidden: false, textContent: text});
  }

  #urlOf(parts, type) {
    const url = URL.createObjectURL(new Blob(parts, {type}));
    this.#urls.add(url);
    return url;
  }

  // The file has the bytes that `actionmesh call -o` writes.
  #save() {
    const extension = kindOf(this.type) === 'text' ? 'txt' : /json/.test(this.type) ? `json${this.lines ? 'l' : ''}` : this.#media[0]?.type.match(/\/(\w+)/)?.[1] ?? 'bin';
    el('a', {href: this.#urlOf(this.#stored, 'application/octet-stream'), download: `${this.name}${this.#state === 'ended' ? '' : '.partial'}.${extension}`}).click();
  }
}

function treeOf(chunk, depth) {
  const withDigits = (_, value) => typeof value === 'bigint' ? JSON.rawJSON(String(value)) : value;
  try {
    const json = /json/i.test(chunk.type) ? decoder.decode(chunk.data) : JSON.stringify(chunk.decode(), withDigits);
    JSON.parse(json);
    return tree(json, depth);
  } catch {
    return el('div.muted', `This value is not valid ${chunk.type}. The download has it.`);
  }
}
