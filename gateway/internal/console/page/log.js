// The newest records of a call's log.

import {el, setText} from './dom.js';
import {clock} from './format.js';

const linesShown = 300, lineLength = 2000;
const bookkeeping = ['call_id', 'file', 'lineno', 'internal'];

export class Log {
  #fresh = [];
  #count = 0;
  #note = el('small');
  #lines = el('div.output.log', {tabIndex: 0});
  node = el('div.card.pane', {hidden: true}, el('h3', 'Log'), this.#note, this.#lines);

  add(record) {
    this.#fresh.push(record);
    this.#count++;
  }

  paint() {
    if (!this.#fresh.length) return;
    this.node.hidden = false;
    this.#lines.append(...this.#fresh.splice(0).slice(-linesShown).map(line));
    while (this.#lines.childElementCount > linesShown) this.#lines.firstChild.remove();
    this.#lines.scrollTop = this.#lines.scrollHeight;
    if (this.#count > linesShown) setText(this.#note, `These are the last ${linesShown} of ${this.#count.toLocaleString('en')} records.`);
  }
}

function line({time, level, action, message, attributes}) {
  const more = Object.entries(attributes).filter(([name]) => !bookkeeping.includes(name)).map(([name, text]) => ` ${name}=${text}`).join('');
  return el('div', el('span.muted', `${clock(time)} ${level.toUpperCase()} ${action} `), message.slice(0, lineLength), message.length > lineLength && '…', el('span.muted', more));
}
