// What the page knows of the mesh, and has seen happen in it.

import {poll} from './api.js';

const changesKept = 100;

class Mesh extends EventTarget {
  // now is the latest overview, and figures the charts of the last hour.
  now = null;
  figures = null;
  // #seen has every worker that the page has seen, so that one which is back after an outage has not joined.
  #seen = new Set();
  #joins = [];

  // follow forgets all, since another user may have signed in.
  follow(signal, fail) {
    [this.now, this.figures, this.#seen, this.#joins] = [null, null, new Set(), []];
    poll('console/api/overview', {interval: 1000, patience: 5000, signal}, overview => this.#update(overview), fail);
  }

  // watch calls show now and after each update.
  watch(signal, show) {
    this.addEventListener('update', () => show(this.now), {signal});
    if (this.now) show(this.now);
  }

  // changes are the workers that have come and gone, the latest first.
  get changes() {
    const departures = this.now.departures.map(({id, home, time, lost}) =>
      ({id, time: Date.parse(time), text: lost ? `was lost from ${home}: it fell silent` : `stopped cleanly in ${home}`}));
    return [...departures, ...this.#joins].sort((a, b) => b.time - a.time);
  }

  #update(overview) {
    const joined = overview.workers.filter(({id}) => !this.#seen.has(id));
    for (const {id} of joined) this.#seen.add(id);
    if (this.now) this.#joins = [...joined.map(({id, home}) => ({id, time: Date.now(), text: `joined ${home}`})), ...this.#joins].slice(0, changesKept);
    this.now = overview;
    this.dispatchEvent(new Event('update'));
  }
}

export const mesh = new Mesh();
