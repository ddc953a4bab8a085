// One call: where it is, what it waits for or how it has ended, its timeline, and its stored output.

import {callPath, poll, post} from './api.js';
import {isUnfinished, stateOf} from './calls.js';
import {actionLink, badge, callLink, el, empty, failure, fill, keyedList, notKnown, section, table} from './dom.js';
import {bytes, duration, moment} from './format.js';
import {mesh} from './mesh.js';
import {queueSection} from './queues.js';
import {Run} from './run.js';
import {stepsSection, waitsSection} from './steps.js';
import {timeline} from './timeline.js';

// Records come in batches, so a call that has finished is asked for a few more times.
const lastLooks = 4;
const sources = {active: 'What the peers say is', durable: 'What is stored is', finished: 'The history is'};

// merged joins what the peers, the history and the store say of each call. The store has the last word.
function merged({active, finished, durable}) {
  const calls = new Map();
  for (const part of [...finished.toReversed(), ...active, ...durable]) calls.set(part.id, {...calls.get(part.id), ...part});
  // A live call's record is final, though a peer may still have spoken of it.
  for (const record of finished.toReversed()) if (!record.durable) Object.assign(calls.get(record.id), record, {worker_silent: false, ports: null});
  return calls;
}

export function callView(signal, id) {
  const [state, note, facts, ports, output] = [el('span'), el('div', el('p.lead', 'Asking the workers…')), el('dl.card.facts', {hidden: true}), el('div'), el('div')];
  const refusal = el('div');
  const cancel = el('button.cancel', {hidden: true, onclick: () => post(`${callPath(id)}/cancel`).then(() => fill(refusal), error => fill(refusal, failure(error)))}, 'Cancel');
  const showFacts = keyedList(facts, ([title, text]) => title + text, ([title, text, link]) => [el('div', el('dt', title), el('dd', link ? link(text) : text))]);
  const [behind, showBehind] = queueSection('It waits behind, or shares with');
  let knownSteps = [], looks = 0, silences = 0;
  const [[waits, showWaits], [steps, showSteps], [times, showTimes]] = [waitsSection(id), stepsSection(id, signal, learnt => { knownSteps = learnt; }), timeline()];

  function show(view) {
    const calls = merged(view), call = calls.get(id), stored = view.durable.find(found => found.id === id);
    const gaps = Object.entries(view.unknown).map(([source, why]) => notKnown(sources[source], why));
    if (!call) return doubt(gaps);
    // The store and the peers are not asked at the same instant, so one silence may be a call that has just begun or ended.
    silences = stored?.state === 'running' && !view.unknown.active && !view.active.some(found => found.id === id) ? silences + 1 : 0;
    call.worker_silent ||= silences > 1;
    fill(state, badge(stateOf(call)));
    fill(note, call.error ? failure({code: call.error.code, message: call.error.message ?? call.error.detail}) : el('p.lead', diagnosis(call)), gaps);
    cancel.hidden = !isUnfinished(call);
    showFacts(factsOf(call, stored).filter(([, text]) => text));
    facts.hidden = false;
    showBehind(mesh.now?.queues.filter(queue => call.state === 'waiting' && !call.dormant && queue.action === call.action && queue.priority <= call.priority) ?? []);
    fill(ports, call.ports && section('Ports', portTable(call.ports)));
    showTimes(call, knownSteps, [...calls.values()].filter(({parent}) => parent === id), view);
    showWaits(stored?.waits ?? []);
    if (stored) showSteps(stored);
    if (stored && !output.firstChild) {
      const run = new Run(signal);
      fill(output, section('Output', run.node));
      run.replay(id);
    }
    return [...calls.values()].some(isUnfinished) || gaps.length > 0 || ++looks < lastLooks;
  }
  // doubt never says that the call has finished: its peers may only be cut off.
  function doubt(...why) {
    fill(state, badge('not known'));
    fill(note, why, !facts.hidden && el('p.lead', 'Below is the last that was seen of it.'));
  }
  function fail(error) {
    if (error.status !== 404) return doubt(failure(error));
    const causes = 'It may have ended and not been sampled, its record may have expired, or its caller may be cut off.';
    doubt(facts.hidden ? empty('There is no such call', `Nobody knows this id. ${causes}`) : el('p.notice.warn', `No peer has the call now, and there is no record of it. ${causes}`));
  }
  poll(callPath(id), {interval: 1000, signal}, show, fail);
  return [el('a.back', {href: '#/calls'}, '← Calls'), el('div.title', el('h1.id', id), state, cancel), note, refusal, waits, facts, times, behind, steps, ports, output];
}

function factsOf(call, stored) {
  return [
    ['Action', call.action, actionLink], ['Kind', stored || call.durable ? 'durable' : 'live'], ['Worker', call.worker], ['Caller', call.owner ?? call.caller],
    ['Waited', call.waited_seconds && duration(call.waited_seconds)], ['Ran', call.ran_seconds && duration(call.ran_seconds)], ['Attempt', call.attempt],
    ['Submitted', stored && moment(stored.submitted)], ['Last change', stored && !call.ended && moment(stored.updated)], ['Ended', call.ended && moment(call.ended)],
    ['Parent', call.parent, callLink], ['Priority', call.priority !== 3 && call.priority], ['Tenant', call.tenant], ['Version', call.version],
    ['Wakes', call.until && moment(call.until)], ['Retries so far', call.retried], ['Trace', call.trace_id],
  ];
}

function diagnosis({state, dormant, waits, setback, reason = '', worker_silent: silent, ports}) {
  if (setback) return `It waits for another attempt. The last one ended with ${setback.code}: ${setback.message}. ${reason}`;
  if (dormant) return `It waits for ${waits ? 'an answer' : 'a time or a child'}, and holds no worker.`;
  if (state === 'waiting') return `It waits for a worker. ${reason}`;
  if (state !== 'running') return 'It has finished.';
  if (silent) return 'Its worker does not answer, and may be dead. If so, the call moves or fails when the lease runs out.';
  const held = (ports ?? []).filter(port => port.waits_for === 'caller').map(port => `${port.output ? 'read' : 'write'} “${port.name}”`);
  return held.length ? `The handler waits for the caller to ${held.join(' and to ')}.` : 'The caller waits for the handler.';
}

function portTable(ports) {
  return table(['Port', 'State', 'Kind', 'Values#', 'Bytes#'], ports.map(port => el('tr',
    el('td.name', port.name),
    el('td', port.waits_for ? el(`span.badge.${port.waits_for === 'caller' ? 'warn' : 'busy'}`, `waits for the ${port.waits_for}`) : badge(port.ended ? 'ended' : 'open')),
    el('td', port.output ? 'output' : 'input'), el('td.number', port.values.toLocaleString('en')), el('td.number', bytes(port.bytes)))))[0];
}
