// Routes, which split calls between versions, and schedules, which make calls.

import {poll} from './api.js';
import {actionLink, badge, callLink, el, empty, failure, fill, notKnown, section, table} from './dom.js';
import {moment, number} from './format.js';

export function plansView(signal) {
  const [error, body] = [el('div'), el('div', el('p.lead', 'Loading…'))];
  let shown;
  poll('console/api/plans', {interval: 2000, signal}, view => {
    fill(error);
    if (JSON.stringify(view) === shown) return;
    shown = JSON.stringify(view);
    fill(body, section('Routes', routes(view)), section('Schedules', schedules(view)));
  }, cause => fill(error, failure(cause)));
  return [el('h1', 'Routes and schedules'), error, body];
}

function routes({routes: shares, unknown}) {
  if (unknown.routes) return notKnown('The routes are', unknown.routes);
  if (!shares.length) return empty('No route is set', 'Split the calls of an action between its versions with ', el('code', 'actionmesh route'), '.');
  const totals = new Map();
  for (const {action, weight} of shares) totals.set(action, (totals.get(action) ?? 0) + weight);
  return table(['Action', 'Version', 'Share#', 'Trouble'], shares.map(({action, version, weight, unserved}) =>
    el('tr', el('td', actionLink(action)), el('td', version), el('td.number', `${number(100 * weight / totals.get(action))}%`), el('td.why', unserved))))[0];
}

function schedules({schedules: all, operator, unknown}) {
  if (!operator) return empty('Schedules are listed for operators', 'That takes the scope ', el('code', 'mesh:operator'), '.');
  if (unknown.schedules) return notKnown('The schedules are', unknown.schedules);
  if (!all.length) return empty('No schedule is stored', 'Add one with ', el('code', 'actionmesh schedule add'), '.');
  return table(['Schedule', 'Action', 'When', 'Next', 'Last call', 'Made#', 'Missed#', 'Skipped#'], all.map(schedule => el('tr',
    el('td.name', schedule.name), el('td', actionLink(schedule.action)), el('td', el('code', schedule.cron), ' ', schedule.zone),
    el('td', schedule.paused ? badge('paused') : schedule.next && moment(schedule.next)), el('td', schedule.last_call && callLink(schedule.last_call)),
    [schedule.made, schedule.missed, schedule.skipped].map(ticks => el('td.number', ticks)))))[0];
}
