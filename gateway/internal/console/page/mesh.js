// What the page knows of the mesh, and has seen happen in it.

import {poll} from './api.js';

export const samples = 60;
export const figures = ['waiting', 'rate', 'errors', 'latency'];
const changesKept = 6;

class Mesh extends EventTarget {
  // now is the latest overview. history has a series of each figure for the
  // actions that have had a call, and totals those of all of them.
  now = null;
  history = new Map();
  totals = newSeries();
  changes = [];

  follow(signal, fail) {
    this.now = null;
    poll('console/api/overview', 1000, signal, overview => this.#update(overview), fail);
  }

  // watch calls show now and after each update.
  watch(signal, show) {
    this.addEventListener('update', () => show(this.now), {signal});
    if (this.now) show(this.now);
  }

  #update(overview) {
    const total = {waiting: 0, rate: 0, errors: 0, latency: 0}, history = new Map();
    for (const action of overview.actions) {
      const series = this.history.get(action.name) ?? (action.waiting || action.running || action.rate ? newSeries() : null);
      if (series) history.set(action.name, extend(series, action));
      for (const figure of figures) total[figure] += (action[figure] ?? 0) * (figure === 'latency' ? action.rate ?? 0 : 1);
    }
    total.latency /= total.rate || 1;
    extend(this.totals, total);
    if (this.now) {
      this.#note(this.now.workers, overview.workers, 'left');
      this.#note(overview.workers, this.now.workers, 'joined');
    }
    [this.now, this.history] = [overview, history];
    this.dispatchEvent(new Event('update'));
  }

  #note(workers, others, verb) {
    const known = new Set(others.map(worker => worker.id));
    const changes = workers.filter(worker => !known.has(worker.id)).map(({id, home}) => ({id, home, verb, time: Date.now()}));
    this.changes = [...changes, ...this.changes].slice(0, changesKept);
  }
}

function newSeries() {
  return Object.fromEntries(figures.map(figure => [figure, []]));
}

function extend(series, values) {
  for (const figure of figures) series[figure] = [...series[figure].slice(1 - samples), values[figure] ?? 0];
  return series;
}

export const mesh = new Mesh();
