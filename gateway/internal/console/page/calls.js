// The lists of live, finished and durable calls.

import {poll} from './api.js';
import {actionLink, address, badge, callLink, el, empty, failure, fill, keyedList, notKnown, section, setText, table} from './dom.js';
import {duration, moment} from './format.js';

const states = ['waiting', 'running', 'succeeded', 'failed', 'cancelled', 'exhausted'];
const needsSignal = 'needs a signal';
const spans = {'': 'Any time', '10m': 'Last 10 minutes', '1h': 'Last hour', '6h': 'Last 6 hours'};

export const isUnfinished = call => call.state === 'waiting' || call.state === 'running';
export const stateOf = call => call.worker_silent ? 'worker silent' : call.state;
const callerOf = call => call.owner ?? call.caller ?? '–';
const whyOf = ({error, reason, waits}) => error ? `${error.code}: ${error.message ?? error.detail}` : reason ?? (waits ? 'It waits for an answer.' : '');
const times = {'Waited#': call => duration(call.waited_seconds), 'Ran#': call => duration(call.ran_seconds)};

const lists = {
  active: {
    title: 'Live', none: 'No live call waits or runs', advice: 'A call is listed here for as long as it is unfinished.',
    columns: {Worker: call => call.worker ?? '–', Caller: callerOf, ...times, Why: whyOf},
  },
  finished: {
    title: 'Finished', none: 'No finished call is recorded', advice: 'The history keeps failures for a day, and a sample of the other calls.', page: 'before',
    columns: {Ended: call => moment(call.ended), Caller: callerOf, ...times, Why: whyOf},
  },
  durable: {
    title: 'Durable', none: 'No durable call is stored', advice: 'A caller is found here by its whole name, such as key:ada. The time does not narrow this list.', page: 'after',
    columns: {Submitted: call => moment(call.submitted), Caller: callerOf, 'Attempt#': call => call.attempt || '–', Why: whyOf},
  },
};

// callTable returns [node, show].
function callTable(columns) {
  const [frame, body] = table(['Call', 'Action', 'State', ...Object.keys(columns)]);
  const show = keyedList(body, call => call.id + call.ended, ({id, action}) => {
    const [state, cells] = [el('td'), Object.keys(columns).map(title => el(title.endsWith('#') ? 'td.number' : title === 'Why' ? 'td.why' : 'td.muted'))];
    return [el('tr', el('td', {title: id}, callLink(id)), el('td', action ? actionLink(action) : 'an unknown one'), state, cells), call => {
      fill(state, badge(stateOf(call)));
      for (const [i, textOf] of Object.values(columns).entries()) setText(cells[i], textOf(call));
    }];
  });
  frame.hidden = true;
  return [frame, calls => {
    frame.hidden = !calls.length;
    show(calls);
  }];
}

// callList returns [node, show] for one of the lists. turn goes to another page of it.
function callList(name, turn) {
  const {title, none, advice, columns, page} = lists[name];
  const [[frame, showCalls], note] = [callTable(columns), el('div', el('p.muted', 'Asking…'))];
  const older = el('button.quiet', {hidden: true, onclick: () => turn({[page]: older.value})}, 'Older calls');
  const latest = el('button.quiet', {hidden: true, onclick: () => turn({[page]: ''})}, 'Latest calls');
  const node = Object.assign(section(title, frame, note, latest, older), {id: name});
  return [node, (view, query) => {
    const calls = view[name], filtered = Object.values(query).some(Boolean);
    showCalls(calls);
    Object.assign(older, {value: view[page] ?? '', hidden: !view[page]});
    latest.hidden = !query[page];
    if (view.unknown[name]) fill(note, notKnown('These calls are', view.unknown[name]));
    else if (!calls.length) fill(note, empty(filtered ? `No ${title.toLowerCase()} call matches` : none, advice));
    else if (page) fill(note, view[page] && el('small', `These are ${calls.length}, the latest first.`));
    else fill(note, view.more && el('small', `These are the oldest ${calls.length}. There are more: narrow the search to find them.`));
  }];
}

export function callsView(signal) {
  const query = Object.fromEntries(address.read());
  const id = el('input', {type: 'search', name: 'id', required: true, placeholder: 'The id of a call', ariaLabel: 'The id of a call'});
  const find = el('form.find', {onsubmit(event) {
    event.preventDefault();
    location.hash = callLink(id.value.trim()).hash;
  }}, id, el('button', 'Find'));
  const filters = [
    el('input', {type: 'search', name: 'action', placeholder: 'Any action', ariaLabel: 'Only this action'}),
    el('input', {type: 'search', name: 'caller', placeholder: 'Any caller', ariaLabel: 'Only this caller'}),
    el('select', {name: 'state', ariaLabel: 'Only this state'}, el('option', {value: ''}, 'Any state'), [...states, needsSignal].map(name => el('option', name))),
    el('select', {name: 'since', ariaLabel: 'Finished within'}, Object.entries(spans).map(([value, text]) => el('option', {value}, text))),
  ];
  for (const filter of filters) {
    filter.value = query[filter.name] ?? '';
    filter.onchange = () => follow({[filter.name]: filter.value.trim(), before: '', after: ''});
  }
  const [lead, error, parts] = [el('p.lead', 'Workers are asked only while this page is open.'), el('div'), Object.keys(lists).map(name => callList(name, follow))];
  let following;

  function show(view) {
    fill(error);
    if (!view.operator) setText(lead, 'These are your own calls. Those of others take the scope mesh:operator.');
    for (const [, showList] of parts) showList(view, query);
  }
  function follow(changes) {
    if (signal.aborted) return;
    address.write(Object.assign(query, changes));
    following?.abort();
    following = new AbortController();
    const unfinished = isUnfinished(query), [[live], [finished]] = parts;
    live.hidden = Boolean(query.state) && !unfinished;
    finished.hidden = unfinished || query.state === needsSignal;
    const asked = new URLSearchParams(query.state === needsSignal ? {...query, state: '', needs_signal: true} : query);
    poll(`console/api/calls?${asked}`, {interval: 2000, signal: AbortSignal.any([signal, following.signal])}, show, cause => fill(error, failure(cause)));
  }
  follow({});
  return [el('h1', 'Calls'), lead, el('div.filters', find, filters), error, parts.map(([node]) => node)];
}
