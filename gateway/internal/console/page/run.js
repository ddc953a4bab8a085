// One call as it streams: its status, progress, outputs and log.

import {errorOf, readEvents, send} from './api.js';
import {badge, callLink, el, failure, fill, setText} from './dom.js';
import {clock, duration} from './format.js';
import {Pane} from './pane.js';

const logLines = 300, paintInterval = 80;

export class Run {
  #stop = new AbortController();
  #began = performance.now();
  #panes = new Map();
  #records = [];
  #progress = null;
  #finished = false;
  #timed = true;
  #stored = false;
  // #reread reads a durable call again from its beginning, which leaves out what a rewind has voided.
  #reread = null;
  #cancel = () => this.#stop.abort();
  #parts = {
    state: el('span', {role: 'status'}), about: el('span'), time: el('span.muted'), error: el('div'), progress: el('div.progress'), panes: el('div'),
    cancel: el('button.cancel', {onclick: () => this.#cancel()}, 'Cancel'), log: el('div'),
  };

  // outputs are the ports that get a pane before they have a value.
  constructor(outputs, signal) {
    const {state, about, time, cancel, error, progress, panes, log} = this.#parts;
    this.node = el('div.run', el('div.card', el('div.row', el('span.status', state, about, time), cancel), progress), error, panes, log);
    this.signal = AbortSignal.any([signal, this.#stop.signal]);
    this.outputs = outputs;
    this.#restart();
    this.#setState('waiting');
    this.painter = setInterval(() => this.#paint(), paintInterval);
    this.leave = () => {
      this.#stop.abort();
      for (const pane of this.#panes.values()) pane.release();
    };
    signal.addEventListener('abort', this.leave);
  }

  // live makes a live call, which ends when its request does.
  live(path, options) {
    // A browser that keeps the page for its back button would keep the request too.
    addEventListener('pagehide', () => this.#stop.abort(), {signal: this.signal});
    return this.#follow(() => send(path, {...options, headers: {...options.headers, Accept: 'text/event-stream'}, signal: this.signal}));
  }

  // durable follows the durable call whose id submit gives.
  durable(submit) {
    return this.#follow(async () => {
      const path = `console/api/calls/${encodeURIComponent(await submit())}`;
      this.#stored = true;
      this.#cancel = () => send(`${path}/cancel`, {method: 'POST'}).catch(error => fill(this.#parts.error, failure(error)));
      this.#reread = () => send(`${path}/events`, {signal: this.signal});
      return this.#reread();
    });
  }

  // replay is durable for a call that began at another time.
  replay(id) {
    this.#timed = false;
    return this.durable(() => id);
  }

  async #follow(request) {
    let response;
    try {
      response = await request();
      while (await readEvents(response, event => event.kind === 'rewind' ? false : void this.#handle(event)) === false) {
        this.#restart();
        this.lines?.replaceChildren();
        response = await this.#reread();
      }
    } catch (error) {
      if (this.signal.aborted) this.#finish('cancelled');
      else if (!response) this.#finish(this.#stored ? 'lost' : 'failed', error);
    }
    this.#finish('lost', new Error('The connection to the gateway was cut before the call had ended.'));
  }

  #handle({type, kind, payload, ...problem}) {
    if (type === 'result') return this.#finish('succeeded');
    if (type === 'error' && problem.code === 'CANCELLED') return this.#finish('cancelled');
    if (type !== 'event') return this.#finish(type === 'error' ? 'failed' : 'lost', errorOf(problem));
    if (kind === 'start') return this.#timed && fill(this.#parts.about, callLink(payload.id));
    this.#setState(kind === 'step' && !payload.ended && payload.kind !== 'run' ? 'waiting' : 'running');
    if (kind === 'value') this.#pane(payload.port).add(payload);
    else if (kind === 'end') this.#pane(payload.port).end(!payload.error);
    else if (kind === 'progress') this.#progress = payload;
    else if (kind === 'log') this.#records.push(payload);
    else if (kind === 'attempt' && payload.attempt > 1) this.#restart(payload.attempt);
  }

  #pane(name) {
    if (!this.#panes.has(name)) {
      this.#panes.set(name, new Pane(name, this.outputs.find(port => port.name === name)));
      this.#parts.panes.append(this.#panes.get(name).node);
    }
    return this.#panes.get(name);
  }

  #restart(attempt) {
    for (const pane of this.#panes.values()) pane.release();
    this.#panes.clear();
    this.#progress = null;
    fill(this.#parts.progress);
    fill(this.#parts.panes, attempt && el('p.notice.warn', `This is attempt ${attempt}. The output of earlier ones does not count.`));
    for (const {name} of this.outputs) this.#pane(name);
  }

  #setState(state) {
    if (state === this.state) return;
    this.state = state;
    fill(this.#parts.state, badge(state));
  }

  #finish(state, error) {
    if (this.#finished) return;
    this.#finished = true;
    clearInterval(this.painter);
    for (const pane of this.#panes.values()) pane.end(state === 'succeeded');
    this.#paint();
    this.#setState(state);
    this.#parts.cancel.hidden = true;
    fill(this.#parts.error, error && failure(error));
  }

  #paint() {
    const {time, progress, log} = this.#parts;
    if (this.#timed) setText(time, duration((performance.now() - this.#began) / 1000));
    for (const pane of this.#panes.values()) pane.paint();
    if (this.#progress) {
      const {done, total, message} = this.#progress;
      fill(progress, total && el('progress', {max: total, value: done, ariaLabel: 'Progress'}), el('small', `${message} ${done}${total ? ` of ${total}` : ''}`));
      this.#progress = null;
    }
    if (!this.#records.length) return;
    if (!this.lines) {
      this.lines = el('div.output.log', {tabIndex: 0});
      fill(log, el('div.card.pane', el('h3', 'Log'), this.lines));
    }
    this.lines.append(...this.#records.splice(0).slice(-logLines).map(logLine));
    while (this.lines.childElementCount > logLines) this.lines.firstChild.remove();
    this.lines.scrollTop = this.lines.scrollHeight;
  }
}

function logLine({time, level, action, message, value, attributes = {}}) {
  const more = Object.entries(attributes).map(([name, text]) => ` ${name}=${text}`).join('');
  return el('div', el('span.muted', `${clock(time)} ${level.toUpperCase()} ${action} `), (message || JSON.stringify(value) || '').slice(0, 2000), el('span.muted', more));
}
