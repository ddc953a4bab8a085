// The lists of live and durable calls.

import {poll} from './api.js';
import {actionLink, badge, callLink, el, empty, failure, fill, keyedList, section, setText, table} from './dom.js';
import {duration, moment} from './format.js';

const states = ['waiting', 'running', 'succeeded', 'failed', 'cancelled', 'exhausted'];
const needsSignal = 'needs a signal';

export const liveColumns = {
  Worker: call => call.worker ?? '–', Caller: call => call.caller ?? '–', 'Waited#': call => duration(call.waited), 'Ran#': call => duration(call.ran),
};
const durableColumns = {Worker: call => call.worker ?? '–', 'Attempt#': call => call.attempt || '–', Submitted: call => moment(call.submitted)};

// callTable returns [node, show].
export function callTable(columns) {
  const [frame, body] = table(['Call', 'Action', 'State', ...Object.keys(columns)]);
  const show = keyedList(body, call => call.id, ({id, action}) => {
    const [state, cells] = [el('td'), Object.keys(columns).map(title => el(title.endsWith('#') ? 'td.number' : 'td.muted'))];
    return [el('tr', el('td', callLink(id)), el('td', actionLink(action)), state, cells), call => {
      fill(state, badge(call.state));
      for (const [i, textOf] of Object.values(columns).entries()) setText(cells[i], textOf(call));
    }];
  });
  frame.hidden = true;
  return [frame, calls => {
    frame.hidden = !calls.length;
    show(calls);
  }];
}

export function callsView(signal) {
  const id = el('input', {type: 'search', name: 'id', required: true, placeholder: 'The id of a call', ariaLabel: 'The id of a call'});
  const find = el('form.find', {onsubmit(event) {
    event.preventDefault();
    location.hash = callLink(id.value.trim()).hash;
  }}, id, el('button', 'Find'));
  const action = el('input', {type: 'search', name: 'action', placeholder: 'Any action', ariaLabel: 'Only this action', onchange: () => follow()});
  const state = el('select', {name: 'state', ariaLabel: 'Only this state', onchange: () => follow()},
    el('option', {value: ''}, 'Any state'), states.map(name => el('option', name)), el('option', needsSignal));
  const older = el('button', {hidden: true, onclick: () => follow(older.value)}, 'Older calls');
  const latest = el('button', {hidden: true, onclick: () => follow()}, 'Latest calls');
  const [[live, showLive], [durable, showDurable]] = [callTable(liveColumns), callTable(durableColumns)];
  const [error, liveNote, durableNote] = [el('div'), el('div', el('p.muted', 'Asking the workers…')), el('div')];
  let following;

  function show(view) {
    const filtered = action.value || state.value || !latest.hidden;
    fill(error);
    showLive(view.active);
    showDurable(view.durable);
    older.value = view.next ?? '';
    older.hidden = !view.next;
    if (!view.operator) fill(liveNote, empty('Live calls are listed for operators', 'That takes the scope ', el('code', 'mesh:operator'), '. You can still find a call by its id.'));
    else if (view.active.length) fill(liveNote, view.more && el('small', 'These are the oldest. There are more.'));
    else fill(liveNote, empty(filtered ? 'No live call matches' : 'No live call waits or runs', 'A call is listed for as long as it is unfinished.'));
    fill(durableNote, !view.durable.length &&
      empty(filtered ? 'No durable call matches' : 'No durable call is stored', 'Store one with ', el('code', 'actionmesh submit'), ', or from a playground.'));
  }
  function follow(after = '') {
    latest.hidden = !after;
    following?.abort();
    following = new AbortController();
    const query = new URLSearchParams({action: action.value.trim(), after});
    if (state.value === needsSignal) query.set('needs_signal', 'true');
    else query.set('state', state.value);
    poll(`console/api/calls?${query}`, 2000, AbortSignal.any([signal, following.signal]), show, cause => fill(error, failure(cause)));
  }
  follow();
  return [
    el('h1', 'Calls'), el('p.lead', 'Workers are asked only while this page is open.'), el('div.filters', find, action, state), error,
    section('Live', live, liveNote), section('Durable', durable, durableNote, el('div.filters', latest, older)),
  ];
}
