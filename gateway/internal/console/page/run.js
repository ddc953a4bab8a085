// One call as it streams, through the TypeScript SDK: its status, progress, outputs and log.

import {callPath, credential, pause, post} from './api.js';
import {badge, callLink, el, failure, fill, setText} from './dom.js';
import {duration} from './format.js';
import {Log} from './log.js';
import {Pane} from './pane.js';
import {connect} from './sdk.js';
import {waitsSection} from './steps.js';

const paintInterval = 80;

const newId = () => Array.from(crypto.getRandomValues(new Uint8Array(16)), byte => byte.toString(16).padStart(2, '0')).join('');
const isCut = error => error.code === 'UNAVAILABLE' && !error.notStarted && error.message.startsWith('the connection to the mesh');

export class Run {
  finished = false;
  // onstored gets the id of a durable call, and onend the error with which the run has ended, if any.
  onstored = null;
  onend = null;
  #left = new AbortController();
  #cancelled = new AbortController();
  #began = null;
  #panes = new Map();
  #log = new Log();
  #progress = null;
  #waits = new Map();
  #showWaits = null;
  #mesh = null;
  #state = '';
  #cancelCall = null;
  #parts = {
    state: el('span', {role: 'status'}), about: el('span'), time: el('span.muted'), note: el('small'), error: el('div'), progress: el('div.progress'), waits: el('div'), panes: el('div'),
    cancel: el('button.cancel', {onclick: () => this.#cancel()}, 'Cancel'),
    detach: el('button.quiet', {hidden: true, onclick: () => this.#finish('detached')}, 'Let it run on'),
  };

  constructor(signal) {
    const {state, about, time, detach, cancel, note, error, progress, waits, panes} = this.#parts;
    this.node = el('div.run', el('div.card', el('div.row', el('span.status', state, about, time), el('span', detach, cancel)), progress, note), error, waits, panes);
    this.signal = AbortSignal.any([signal, this.#left.signal]);
    this.#setState('waiting');
    this.painter = setInterval(() => this.#paint(), paintInterval);
    this.signal.addEventListener('abort', () => {
      this.#stop();
      for (const pane of this.#panes.values()) pane.release();
    });
  }

  leave() {
    this.#left.abort();
  }

  // call makes a live call, which ends with its socket.
  call(action, inputsOf, headers) {
    this.#began = performance.now();
    setText(this.#parts.note, 'It goes on while you look at other views. Closing or reloading the tab cancels it.');
    // A browser that keeps the page for its back button would keep the socket too.
    addEventListener('pagehide', () => this.#finish('cancelled'), {signal: this.signal});
    return this.#settle(async () => {
      const id = newId(), inputs = await this.#prepare(inputsOf);
      const call = this.#mesh.start(action.name, inputs, {
        id, headers, chunks: true, signal: this.#cancelled.signal, onLog: record => this.#take('log', record), onProgress: progress => this.#take('progress', progress),
      });
      fill(this.#parts.about, callLink(id));
      this.#restart(action.outputs, action.actionmesh);
      const failures = Promise.all(action.outputs.map(({name}) => this.#read(name, call.output(name))));
      await call.result().finally(() => failures);
      const aborted = (await failures).find(Boolean);
      if (aborted) throw aborted;
    });
  }

  // submit makes a durable call. A cancellation waits for its id, since the call may have been stored already.
  submit(action, inputsOf, headers) {
    this.#began = performance.now();
    return this.#settle(async () => {
      const inputs = await this.#prepare(inputsOf);
      const id = await this.#mesh.submit(action.name, inputs, {headers}).catch(error => {
        throw isCut(error) ? Object.assign(new Error('The connection was cut, and the call may have been stored. Look under Calls.'), {state: 'not known'}) : error;
      });
      this.onstored?.(id);
      await this.#follow(id, true);
    });
  }

  // resume follows a durable call that this tab has made before a reload.
  resume(id) {
    return this.#settle(() => this.#follow(id, true));
  }

  // replay shows only the output of a durable call, whose page has the rest.
  replay(id) {
    this.node.firstChild.firstChild.hidden = true;
    this.node.classList.add('replay');
    return this.#settle(() => this.#follow(id, false));
  }

  async #connect() {
    this.#mesh = await connect('.', {credential: credential() || undefined});
    if (this.finished) await this.#mesh.close();
  }

  async #prepare(inputsOf) {
    const inputs = await inputsOf(this.#cancelled.signal);
    await this.#connect();
    this.#cancelled.signal.throwIfAborted();
    return inputs;
  }

  // #read returns the error that has cut an output, if any.
  async #read(port, chunks) {
    try {
      for await (const chunk of chunks) this.#take('value', chunk, port);
      return this.#take('end', undefined, port);
    } catch (error) {
      this.#panes.get(port).end(false);
      return error;
    }
  }

  // #follow outlasts the gateway, because the SDK goes on over a new socket.
  async #follow(id, isOwn) {
    this.#cancelCall = () => post(`${callPath(id)}/cancel`);
    if (this.#cancelled.signal.aborted) this.#cancel();
    if (isOwn) {
      const [waits, showWaits] = waitsSection(id);
      fill(this.#parts.about, callLink(id));
      fill(this.#parts.waits, waits);
      [this.#showWaits, this.#parts.detach.hidden] = [showWaits, false];
    }
    while (!this.#mesh && !this.finished) {
      await this.#connect().catch(error => error.code === 'UNAVAILABLE' ? pause(1000) : Promise.reject(error));
    }
    // After a rewind, reading from the beginning leaves out what is void.
    while (await this.#readLog(id) === 'rewound') this.#log = new Log();
  }

  async #readLog(id) {
    let aborted;
    for await (const {kind, value, port, attempt} of this.#mesh.attach(id, {chunks: true, signal: this.signal})) {
      if (kind === 'rewind') return 'rewound';
      if (kind === 'attempt') {
        aborted = undefined;
        this.#restart(value.outputs, value.metadata, attempt);
      }
      if (kind === 'end') aborted ??= value;
      this.#take(kind, value, port);
    }
    if (aborted) throw aborted;
  }

  #take(kind, value, port) {
    if (this.finished) return;
    const rests = kind === 'step' && !value.ended && value.kind !== 'run';
    if (!this.#cancelled.signal.aborted) this.#setState(rests ? 'waiting' : 'running');
    if (kind === 'value') this.#panes.get(port).add(value);
    else if (kind === 'end') this.#panes.get(port).end(!value);
    else if (kind === 'progress') this.#progress = value;
    else if (kind === 'log') this.#log.add(value);
    else if (kind === 'step' && value.kind === 'wait') this.#waits.set(value.name, value);
  }

  async #settle(work) {
    try {
      await work();
      this.#finish('succeeded');
    } catch (error) {
      if (error.code === 'CANCELLED' || error.name === 'AbortError') this.#finish('cancelled');
      else if (isCut(error)) this.#finish('lost', new Error('The connection to the gateway was cut before the call had ended.'));
      else this.#finish(error.state ?? 'failed', error);
    }
  }

  async #cancel() {
    this.#cancelled.abort();
    this.#setState('cancelling');
    try {
      await this.#cancelCall?.();
      if (!this.finished) fill(this.#parts.error);
    } catch (error) {
      if (this.finished) return;
      this.#setState('not known');
      fill(this.#parts.error, failure(new Error(`The call may not have been cancelled. ${error.message}`)));
    }
  }

  #restart(outputs, hints, attempt) {
    for (const pane of this.#panes.values()) pane.release();
    this.#panes = new Map(outputs.map(port => [port.name, new Pane(port, hints?.lines?.includes(port.name))]));
    this.#progress = null;
    fill(this.#parts.progress);
    fill(this.#parts.panes, attempt > 1 && el('p.notice.warn', `This is attempt ${attempt}. The output of earlier ones does not count.`),
      [...this.#panes.values()].map(pane => pane.node), this.#log.node);
  }

  #setState(state) {
    if (state === this.#state) return;
    this.#state = state;
    fill(this.#parts.state, badge(state));
  }

  #stop() {
    this.finished = true;
    clearInterval(this.painter);
    this.#mesh?.close();
  }

  #finish(state, error) {
    if (this.finished) return;
    this.#stop();
    for (const pane of this.#panes.values()) pane.end(state === 'succeeded');
    this.#waits.clear();
    this.#paint();
    this.#setState(state);
    const {cancel, detach, note} = this.#parts;
    cancel.hidden = detach.hidden = note.hidden = true;
    fill(this.#parts.error, error && failure(error));
    this.onend?.(error);
  }

  #paint() {
    const {time, progress} = this.#parts;
    if (this.#began) setText(time, duration((performance.now() - this.#began) / 1000));
    for (const pane of this.#panes.values()) pane.paint();
    this.#log.paint();
    this.#showWaits?.([...this.#waits.values()].filter(wait => !wait.ended));
    if (!this.#progress) return;
    const {done, total, message} = this.#progress;
    fill(progress, total > 0 && el('progress', {max: total, value: done, ariaLabel: 'Progress'}), el('small', `${message} ${done}${total ? ` of ${total}` : ''}`));
    this.#progress = null;
  }
}
