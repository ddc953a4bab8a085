// The steps of a durable call, and the forms that answer its waits.

import {get, send} from './api.js';
import {badge, callLink, el, failure, fill, keyedList, section, table} from './dom.js';
import {Field} from './field.js';
import {duration, moment} from './format.js';

const stepsShown = 200;
const pathOf = id => `console/api/calls/${encodeURIComponent(id)}`;

// waitsSection returns [node, show]. A form keeps what has been typed for as long as its wait is open.
export function waitsSection(id) {
  const forms = el('div'), node = section('It waits for an answer', forms);
  const show = keyedList(forms, wait => wait.name + wait.began, wait => [waitForm(id, wait)]);
  node.hidden = true;
  return [node, waits => {
    node.hidden = !waits.length;
    show(waits);
  }];
}

function waitForm(id, {name, prompt, schema, until}) {
  const field = new Field({name, type: 'application/json', unary: true, required: true, json_schema: schema});
  const outcome = el('div', {role: 'status'});
  async function onsubmit(event) {
    event.preventDefault();
    try {
      const [body] = field.file ? [await field.file.text()] : field.typed();
      await send(`${pathOf(id)}/signals/${encodeURIComponent(name)}`, {method: 'POST', headers: {'Content-Type': 'application/json'}, body});
      fill(outcome, el('p.notice', 'The answer is stored.'));
    } catch (error) {
      fill(outcome, failure(error));
    }
  }
  return el('form.card.wait', {onsubmit}, prompt && el('p', prompt), field.node,
    el('div.row', el('button', 'Answer'), until && el('small', `It waits until ${moment(until)}.`)), outcome);
}

// stepsSection returns [node, show]. show takes the call, and asks for its steps only when it has changed.
export function stepsSection(id, signal) {
  const node = el('div');
  let shownAsOf, asking = false;
  return [node, async ({updated}) => {
    if (asking || updated === shownAsOf) return;
    asking = true;
    try {
      const {steps} = await get(`${pathOf(id)}/steps`, signal);
      shownAsOf = updated;
      fill(node, steps.length > 0 && section('Steps',
        steps.length > stepsShown && el('small', `These are the last ${stepsShown} of ${steps.length}.`), stepTable(steps.slice(-stepsShown))));
    } catch (error) {
      fill(node, !signal.aborted && failure(error));
    }
    asking = false;
  }];
}

function stepTable(steps) {
  return table(['Step', 'State', 'Kind', 'Began', 'Took#', 'Detail'], steps.map(({name, kind, began, ended, until, error, child}) => el('tr',
    el('td.name', name), el('td', badge(!ended ? (kind === 'run' ? 'running' : 'waiting') : error ? 'failed' : 'succeeded')), el('td', kind), el('td.muted', moment(began)),
    el('td.number', ended ? duration((new Date(ended) - new Date(began)) / 1000) : '–'),
    el('td', child && callLink(child), error ? ` ${error.code}: ${error.message}` : !ended && until && `until ${moment(until)}`))))[0];
}
