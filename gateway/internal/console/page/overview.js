// The overview: load, trouble, actions and workers.

import {chart} from './chart.js';
import {actionLink, badge, el, empty, fill, keyedList, more, section, setText, table} from './dom.js';
import {clock, count} from './format.js';
import {figures, mesh} from './mesh.js';
import {queueSection} from './queues.js';

const titles = {waiting: 'Waiting', rate: 'Calls', errors: 'Errors', latency: 'Latency'};
const sum = (items, field) => items.reduce((total, item) => total + item[field], 0);

export function overview(signal) {
  const summary = el('p.lead', 'Looking for workers…');
  const parts = [totals(), trouble(), actions(), queues(), workers(), changes()];
  mesh.watch(signal, now => {
    const homes = new Set(now.workers.map(worker => worker.home));
    setText(summary, `${count(now.workers.length, 'worker')} in ${count(homes.size, 'home')} · ${count(now.actions.length, 'action')} · ` +
      `${sum(now.workers, 'running').toLocaleString('en')} of ${count(sum(now.workers, 'slots'), 'slot')} in use`);
    for (const [, update] of parts) update(now);
  });
  return [el('h1', 'Overview'), summary, parts.map(([node]) => node)];
}

function totals() {
  const charts = figures.map(chart);
  return [
    el('div.totals', charts.map(([node], i) => el('div.card', el('h2', titles[figures[i]]), node))),
    () => {
      for (const [i, [, update]] of charts.entries()) update(mesh.totals[figures[i]]);
    },
  ];
}

function trouble() {
  const list = el('div', {role: 'status'});
  const show = keyedList(list, ({name, text}) => name + text, ({name, text}) => [el('p.notice.warn', name && actionLink(name), text)]);
  const describe = action => {
    if (action.conflicts) {
      const sides = action.conflicts.map(ids => ids.length > 2 ? `${ids[0]} and ${count(ids.length - 1, 'other')}` : ids.join(' and '));
      return ` has ${action.conflicts.length} schemas. These workers disagree: ${sides.join('; ')}. They differ in ${action.differences.join(', and in ')}.`;
    }
    return action.waiting && !action.workers ? ' has calls that wait, and no worker.' : '';
  };
  return [list, now => show([{name: '', text: now.warning}, ...now.actions.map(action => ({name: action.name, text: describe(action)}))]
    .filter(({text}) => text).slice(0, 5))];
}

function actions() {
  const [frame, body] = table(['Action', 'Workers#', 'Running#', ...figures.map(figure => titles[figure])]);
  const show = keyedList(body, action => action.name, ({name}) => {
    const [flags, workers, running, charts] = [el('span'), el('td.number'), el('td.number'), figures.map(chart)];
    return [el('tr', el('td', actionLink(name), ' ', flags), workers, running, charts.map(([node]) => el('td', node))), action => {
      fill(flags, action.conflicts && badge('conflict'), !action.workers && badge('no worker'));
      setText(workers, action.workers);
      setText(running, action.running ?? 0);
      for (const [i, [, update]] of charts.entries()) update(mesh.history.get(name)?.[figures[i]]);
    }];
  });
  const [button, limited] = more(10, () => update(mesh.now));
  const node = section('Actions', frame, button);
  const rank = action => Boolean(action.conflicts) * 2 + mesh.history.has(action.name);
  const update = now => {
    node.hidden = !now.actions.length;
    show(limited(now.actions.toSorted((a, b) => rank(b) - rank(a))));
  };
  node.hidden = true;
  return [node, update];
}

function queues() {
  const [node, show] = queueSection('Queues');
  return [node, now => show(now.queues)];
}

function workers() {
  const [homes, none] = [el('div'), empty('No worker has joined', 'Start one with ', el('code', 'actionmesh worker --samples'), '. It shows here at once.')];
  const show = keyedList(homes, ([home]) => home, ([home]) => {
    const [summary, grid] = [el('span.muted'), el('ul.workers')];
    const showWorkers = keyedList(grid, worker => worker.id, tile);
    return [el('div.home', el('h3', home, ' ', summary), grid), ([, members]) => {
      setText(summary, `${count(members.length, 'worker')}, ${sum(members, 'running')} of ${count(sum(members, 'slots'), 'slot')} in use`);
      showWorkers(members);
    }];
  });
  none.hidden = true;
  return [section('Workers', none, homes), now => {
    none.hidden = now.workers.length > 0;
    show([...Map.groupBy(now.workers, worker => worker.home)].sort(([a], [b]) => a.localeCompare(b)));
  }];
}

function tile({id}) {
  const [slots, meter, flag] = [el('span.muted'), el('progress', {ariaLabel: 'Slots in use'}), badge('draining')];
  const [sick, reason] = [badge('unhealthy'), el('p.muted.reason')];
  return [el('li.card', el('div.row', el('span.id', {title: id}, id), flag, sick, slots), meter, reason), worker => {
    setText(slots, `${worker.running} / ${worker.slots}`);
    Object.assign(meter, {max: worker.slots, value: worker.running});
    meter.classList.toggle('full', worker.running >= worker.slots);
    flag.hidden = !worker.draining;
    sick.hidden = reason.hidden = !worker.unhealthy;
    setText(reason, worker.unhealthy ?? '');
  }];
}

function changes() {
  const list = el('ul.card.changes', {ariaLive: 'polite'});
  const node = section('Since this page opened', list);
  const show = keyedList(list, change => change, ({id, home, verb, time}) =>
    [el('li', el('span.muted', clock(time)), ' ', el('span.id', id), ` ${verb} ${home}`)]);
  node.hidden = true;
  return [node, () => {
    node.hidden = !mesh.changes.length;
    show(mesh.changes);
  }];
}
