// One call: where it is, what it waits for, its family, and its stored output.

import {poll} from './api.js';
import {callTable, liveColumns} from './calls.js';
import {actionLink, badge, callLink, el, empty, failure, fill, keyedList, section, table} from './dom.js';
import {bytes, duration, moment} from './format.js';
import {mesh} from './mesh.js';
import {queueSection} from './queues.js';
import {Run} from './run.js';
import {stepsSection, waitsSection} from './steps.js';

export function callView(signal, id) {
  const [state, note, facts, ports, output] = [el('span'), el('div', el('p.lead', 'Asking the workers…')), el('dl.card.facts', {hidden: true}), el('div'), el('div')];
  const [childTable, showChildren] = callTable(liveColumns), children = section('Children', childTable);
  const showFacts = keyedList(facts, ([title, text]) => title + text, ([title, text, link]) => [el('div', el('dt', title), el('dd', link ? link(text) : text))]);
  const [behind, showBehind] = queueSection('It waits behind, or shares with');
  const [[waits, showWaits], [steps, showSteps]] = [waitsSection(id), stepsSection(id, signal)];
  children.hidden = true;

  function show({active, durable: [stored]}) {
    const live = active.find(call => call.id === id), call = {...live, ...stored}, nested = active.filter(({parent}) => parent === id);
    fill(state, call.state && badge(call.state));
    fill(note, el('p.lead', diagnosis(call)));
    showFacts([
      ['Action', call.action, actionLink], ['Kind', call.action && (stored ? 'durable' : 'live')], ['Worker', call.worker], ['Caller', call.caller],
      ['Waited', live && duration(live.waited)], ['Ran', live?.ran && duration(live.ran)], ['Attempt', stored?.attempt],
      ['Submitted', stored && moment(stored.submitted)], ['Last change', stored && moment(stored.updated)], ['Parent', call.parent, callLink],
      ['Priority', call.priority !== 3 && call.priority], ['Tenant', call.tenant], ['Version', call.version],
      ['Wakes', call.until && moment(call.until)], ['Retries so far', call.retried],
    ].filter(([, text]) => text));
    facts.hidden = !call.action;
    const ahead = queue => call.state === 'waiting' && !call.dormant && queue.action === call.action && queue.priority <= call.priority;
    showBehind(mesh.now?.queues.filter(ahead) ?? []);
    fill(ports, call.ports && section('Ports', portTable(call.ports)));
    children.hidden = !nested.length;
    showChildren(nested);
    showWaits(stored?.waits ?? []);
    if (stored) showSteps(stored);
    if (stored && !output.firstChild) {
      const run = new Run([], signal);
      fill(output, section('Output', run.node));
      run.replay(id);
    }
    return !stored || stored.state === 'waiting' || stored.state === 'running';
  }
  function fail(error) {
    if (error.status !== 404) return fill(note, failure(error));
    fill(state);
    fill(note, facts.hidden ? empty('There is no such call', 'The id is unknown, a live call has finished, or a durable one has expired.')
      : el('p.notice', 'The call has finished. This is the last that was seen of it.'));
    return false;
  }
  poll(`console/api/calls/${encodeURIComponent(id)}`, 1000, signal, show, fail);
  return [el('a.back', {href: '#/calls'}, '← Calls'), el('div.title', el('h1.id', id), state), note, waits, facts, behind, steps, ports, children, output];
}

function diagnosis({state, dormant, waits, setback, ports = []}) {
  if (setback) return `It waits for another attempt. The last one ended with ${setback.code}: ${setback.message}`;
  if (dormant) return `It waits for ${waits ? 'an answer' : 'a time or a child'}, and holds no worker.`;
  if (state === 'waiting') return 'It waits for a worker that serves its action and has a free slot.';
  if (state !== 'running') return state ? 'It has finished.' : 'It has finished, and its children have not.';
  const held = ports.filter(port => port.waits_for === 'caller').map(port => `${port.output ? 'read' : 'write'} “${port.name}”`);
  return held.length ? `The handler waits for the caller to ${held.join(' and to ')}.` : 'The caller waits for the handler.';
}

function portTable(ports) {
  return table(['Port', 'State', 'Kind', 'Values#', 'Bytes#'], ports.map(port => el('tr',
    el('td.name', port.name),
    el('td', port.waits_for ? el(`span.badge.${port.waits_for === 'caller' ? 'warn' : 'busy'}`, `waits for the ${port.waits_for}`) : badge(port.ended ? 'ended' : 'open')),
    el('td', port.output ? 'output' : 'input'), el('td.number', port.values.toLocaleString('en')), el('td.number', bytes(port.bytes)))))[0];
}
