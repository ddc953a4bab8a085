// The overview: load, trouble, actions and workers.

import {poll} from './api.js';
import {chart, titles} from './chart.js';
import {actionLink, badge, el, empty, fill, keyedList, more, section, setText, table} from './dom.js';
import {clock, count} from './format.js';
import {mesh} from './mesh.js';
import {queueSection} from './queues.js';

const figures = Object.keys(titles);
const sum = (items, field) => items.reduce((total, item) => total + (item[field] ?? 0), 0);

// seriesOf returns a figure of the mesh or of an action. The waiting calls of the present are counted, durable ones too.
function seriesOf(charts, figure, waiting) {
  const known = mesh.figures && !mesh.figures.unknown, series = charts?.[figure] ?? [0, 0];
  if (figure === 'waiting') return series.with(-1, waiting);
  return known ? series : null;
}
const chartsOf = name => Object.hasOwn(mesh.figures?.actions ?? {}, name) ? mesh.figures.actions[name] : null;

export function overview(signal) {
  const summary = el('p.lead', 'Looking for workers…');
  const parts = [totals(), trouble(), actions(), queues(), workers(), changes()];
  function show(now) {
    const homes = new Set(now.workers.map(worker => worker.home));
    setText(summary, `${count(now.workers.length, 'worker')} in ${count(homes.size, 'home')} · ${count(now.actions.length, 'action')} · ` +
      `${sum(now.workers, 'running').toLocaleString('en')} of ${count(sum(now.workers, 'slots'), 'slot')} in use`);
    for (const [, update] of parts) update(now);
  }
  function showFigures(answer) {
    mesh.figures = answer;
    if (mesh.now) show(mesh.now);
  }
  mesh.watch(signal, show);
  poll('console/api/figures', {interval: 2000, signal}, showFigures, error => showFigures({unknown: error.message}));
  return [el('h1', 'Overview'), summary, parts.map(([node]) => node)];
}

function totals() {
  const [charts, failures, rest] = [figures.map(chart), el('a', {href: '#/calls?state=failed&since=1h'}), el('span')];
  const hour = el('small.hour', {hidden: true}, 'The charts cover the last hour, with ', failures, rest);
  return [[el('div.totals', charts.map(([node], i) => el('div.card', el('h2', titles[figures[i]]), node))), hour], now => {
    const total = mesh.figures?.total, {calls = 0, failed = 0, cancelled = 0, unrecorded = 0} = total ?? {};
    for (const [i, [, update]] of charts.entries()) update(seriesOf(total, figures[i], sum(now.actions, 'waiting')));
    hour.hidden = !mesh.figures || Boolean(mesh.figures.unknown);
    setText(failures, count(failed, 'failure'));
    setText(rest, ` and ${cancelled.toLocaleString('en')} cancelled among ${count(calls, 'call')}.${unrecorded ? ` Of the failures, ${unrecorded} have no record.` : ''}`);
  }];
}

function trouble() {
  const list = el('div', {role: 'status'});
  const show = keyedList(list, ({name, text}) => name + text, ({name, text}) => [el('p.notice.warn', name && actionLink(name), text)]);
  const describe = action => {
    if (action.conflicts) {
      const sides = action.conflicts.map(ids => ids.length > 2 ? `${ids[0]} and ${count(ids.length - 1, 'other')}` : ids.join(' and '));
      return ` has ${action.conflicts.length} schemas. These workers disagree: ${sides.join('; ')}. They differ in ${action.differences.join(', and in ')}.`;
    }
    if (action.waiting && !action.workers) return ' has calls that wait, and no worker.';
    return action.unserved ? ` has durable calls that wait. ${action.unserved}` : '';
  };
  const [button, limited] = more(5, () => update(mesh.now));
  const update = now => show(limited([
    {name: '', text: now.warning}, {name: '', text: mesh.figures?.unknown && `Rates, errors and latencies are not known: ${mesh.figures.unknown}`},
    ...now.actions.map(action => ({name: action.name, text: describe(action)})),
  ].filter(({text}) => text)));
  return [[list, button], update];
}

function actions() {
  const [frame, body] = table(['Action', 'Workers#', 'Running#', ...figures.map(figure => titles[figure])]);
  const show = keyedList(body, action => action.name, ({name}) => {
    const [flags, workers, running, charts] = [el('span'), el('td.number'), el('td.number'), figures.map(chart)];
    return [el('tr', el('td', actionLink(name), ' ', flags), workers, running, charts.map(([node]) => el('td', node))), action => {
      fill(flags, action.conflicts && badge('conflict'), !action.workers && badge('no worker'));
      setText(workers, action.workers);
      setText(running, action.running ?? 0);
      for (const [i, [, update]] of charts.entries()) update(seriesOf(chartsOf(name), figures[i], action.waiting ?? 0));
    }];
  });
  const [button, limited] = more(10, () => update(mesh.now));
  const node = section('Actions', frame, button);
  const rank = action => Boolean(action.conflicts) * 2 + Boolean(action.waiting || action.running || chartsOf(action.name));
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

function tile({id, live_only: liveOnly}) {
  const [slots, meter, flag] = [el('span.muted'), el('progress', {ariaLabel: 'Slots in use'}), badge('draining')];
  const [sick, reason] = [badge('unhealthy'), el('p.muted.reason')];
  return [el('li.card', el('div.row', el('span.id', {title: id}, id), flag, sick, liveOnly && badge('live only'), slots), meter, reason), worker => {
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
  const [button, limited] = more(6, update);
  const node = section('Workers that came and went', list, button);
  const show = keyedList(list, ({id, text}) => id + text, ({id, text, time}) => [el('li', el('span.muted', clock(time)), ' ', el('span.id', id), ` ${text}`)]);
  function update() {
    node.hidden = !mesh.changes.length;
    show(limited(mesh.changes));
  }
  node.hidden = true;
  return [node, update];
}
