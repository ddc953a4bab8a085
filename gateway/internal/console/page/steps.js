// The steps of a durable call, and the forms that answer its waits.

import {callPath, get, post} from './api.js';
import {badge, callLink, el, failure, fill, keyedList, section, table} from './dom.js';
import {clearMarks, Field} from './field.js';
import {duration, moment} from './format.js';

const stepsShown = 200;

// waitsSection returns [node, show]. A form keeps what has been typed for as long as its wait is open.
export function waitsSection(id) {
  const forms = el('div'), node = section('It waits for an answer', forms);
  const show = keyedList(forms, wait => wait.name, wait => [waitForm(id, wait)]);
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
    clearMarks(this);
    try {
      const [body] = field.file ? [await field.file.text()] : field.typed();
      await post(`${callPath(id)}/signals/${encodeURIComponent(name)}`, body);
      fill(outcome, el('p.notice', 'The answer is stored.'));
    } catch (error) {
      fill(outcome);
      field.mark(error);
    }
  }
  return el('form.card.wait', {onsubmit}, prompt && el('p', prompt), field.node,
    el('div.row', el('button', 'Answer'), until && el('small', `It waits until ${moment(until)}.`)), outcome);
}

// stepsSection returns [node, show]. show takes the call, and asks for its steps only when it has changed. learn gets them too.
export function stepsSection(id, signal, learn) {
  const node = el('div');
  let shownAsOf, asking = false;
  return [node, async ({updated}) => {
    if (asking || updated === shownAsOf) return;
    asking = true;
    try {
      const {steps} = await get(`${callPath(id)}/steps`, signal);
      shownAsOf = updated;
      learn(steps.slice(-stepsShown));
      fill(node, steps.length > 0 && section('Steps',
        steps.length > stepsShown && el('small', `These are the last ${stepsShown} of ${steps.length}.`), stepTable(steps.slice(-stepsShown))));
    } catch (error) {
      fill(node, !signal.aborted && failure(error));
    }
    asking = false;
  }];
}

export const stepState = ({kind, ended, error}) => !ended ? (kind === 'run' ? 'running' : 'waiting') : error ? 'failed' : 'succeeded';

function stepTable(steps) {
  return table(['Step', 'State', 'Kind', 'Began', 'Took#', 'Detail'], steps.map(({name, kind, began, ended, until, error, child}) => el('tr',
    el('td.name', name), el('td', badge(stepState({kind, ended, error}))), el('td', kind), el('td.muted', moment(began)),
    el('td.number', ended ? duration((new Date(ended) - new Date(began)) / 1000) : '–'),
    el('td', child && callLink(child), error ? ` ${error.code}: ${error.message}` : !ended && until && `until ${moment(until)}`))))[0];
}
