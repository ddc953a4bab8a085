// The pane of one output. It shows the newest values, and keeps all for download.

import {badge, el, fill, setText} from './dom.js';
import {bytes, count, kindOf} from './format.js';
import {tree} from './tree.js';

const textShown = 20_000, treesShown = 100, mediaShown = 8;
const extensions = {text: 'txt', json: 'jsonl'};

export class Pane {
  #fresh = [];
  #stored = [];
  #texts = [];
  #media = [];
  #urls = new Set();
  #values = 0;
  #size = 0;
  #state = 'open';
  #stale = true;
  // #pieces says that the values are parts of one text, such as tokens, and not lines:
  // one has a line break, or a third begin or end with a single space.
  #pieces = false;
  #broken = false;
  #spaced = 0;

  constructor(name, port) {
    Object.assign(this, {name, port, flag: el('span'), summary: el('span.muted'), note: el('small', {hidden: true}), body: el('div.output', {tabIndex: 0})});
    this.download = el('button.quiet', {hidden: true, onclick: () => this.#save()}, 'Download');
    this.node = el('div.card.pane', el('div.row', el('span.status', el('h3', name), this.flag, this.summary), this.download), this.note, this.body);
    this.node.dataset.port = name;
  }

  add(value) {
    this.#fresh.push(value);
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
    const byKind = Object.groupBy(this.#fresh, kindOfValue);
    if (this.#fresh.length) {
      this.kind ??= kindOfValue(this.#fresh[0]);
      const parts = this.#fresh.map(item => item.data = contentOf(item));
      this.#stored.push(this.kind === 'text' ? parts : [new Blob(parts)]);
      this.#values += parts.length;
      this.#size += new Blob(this.#stored.at(-1)).size;
    }
    if (byKind.text) this.#showText(byKind.text.map(({value}) => value));
    if (byKind.json) this.#showTrees(byKind.json.map(({value}) => value));
    this.#showMedia(byKind.bytes ?? []);
    [this.#fresh, this.#stale] = [[], false];
    fill(this.flag, badge(this.#state));
    setText(this.summary, this.#values ? `${count(this.#values, 'value')} · ${bytes(this.#size)}` : 'no value');
    this.download.hidden = !this.#values;
    if (follows && this.#values > 1) this.body.scrollTop = this.body.scrollHeight;
  }

  #showText(values) {
    this.#broken ||= values.some(value => value.includes('\n'));
    this.#spaced += values.filter(value => /^ (?!\s)|\S $/.test(value)).length;
    this.#pieces = this.#broken || this.#spaced * 3 >= this.#values;
    this.#texts = [...this.#texts, ...values].slice(-textShown / 4);
    const text = this.#texts.join(this.#pieces ? '' : '\n');
    this.text ??= this.body.appendChild(el('pre'));
    this.text.textContent = text.slice(-textShown);
    if (text.length > textShown || this.#texts.length === textShown / 4) this.#tell('Only the end is shown. The download has it all.');
  }

  #showTrees(values) {
    this.trees ??= this.body.appendChild(el('div'));
    this.trees.append(...values.slice(-treesShown).map(value => tree(value, this.port?.unary === false ? 0 : 2)));
    while (this.trees.childElementCount > treesShown) this.trees.firstChild.remove();
    if (this.#values > treesShown) this.#tell(`Only the last ${treesShown} values are shown. The download has them all.`);
  }

  // A value that begins as the first one did is a new picture or sound, and any other a further piece.
  #showMedia(values) {
    for (const {media_type: type, data} of values.filter(value => /^(image|audio|video)\//i.test(value.media_type))) {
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

  #save() {
    const asLines = this.kind === 'text' && !this.#pieces && this.#values > 1;
    const parts = this.#stored.flat().map(part => asLines && typeof part === 'string' ? `${part}\n` : part);
    const extension = extensions[this.kind] ?? this.#media[0]?.type.match(/\/(\w+)/)?.[1] ?? 'bin';
    el('a', {href: this.#urlOf(parts, 'application/octet-stream'), download: `${this.name}${this.#state === 'ended' ? '' : '.partial'}.${extension}`}).click();
  }
}

// A codec that the page does not know has given JSON, which is then no string.
function kindOfValue({media_type: type, value}) {
  const kind = kindOf(type);
  return kind === 'text' || kind === 'json' ? kind : typeof value === 'string' ? 'bytes' : 'json';
}

function contentOf(item) {
  const kind = kindOfValue(item);
  if (kind !== 'bytes') return kind === 'text' ? item.value : `${JSON.stringify(item.value)}\n`;
  const binary = atob(item.value), data = new Uint8Array(binary.length);
  for (let i = 0; i < data.length; i++) data[i] = binary.charCodeAt(i);
  return data;
}
