// The playground: a form that makes a call, beside what comes of it.

import {remembered} from './api.js';
import {el, empty, fill} from './dom.js';
import {labelled} from './editor.js';
import {clearMarks, Field, mark} from './field.js';
import {Run} from './run.js';

// unfinished has the run of each action that goes on while another view is shown.
const unfinished = new Map();

// playground returns its node, a function that gives it the action, and one that returns what the form holds.
export function playground(name, signal, session) {
  const [inputs, busy, result] = [el('div'), el('div', {role: 'status'}), el('div.result', empty('Nothing has run yet', 'Each output streams into its own pane here.'))];
  const durable = el('input', {type: 'checkbox', name: 'durable'});
  // The second click of a double click would repeat a call that is quick.
  const button = el('button.primary', {title: 'Ctrl+Enter', onclick: event => event.detail < 2}, 'Run');
  const form = el('form.card', {onsubmit, onkeydown(event) { if (event.key === 'Enter' && (event.ctrlKey || event.metaKey) && !event.repeat) form.requestSubmit(); }},
    inputs, el('div.row', el('label.check', durable, 'Durable'), button), busy);
  let action, fields = [], headers = [], run;

  function setAction(described) {
    const typed = new Map([...form.elements].filter(control => control.type !== 'file').map(control => [control.name + control.dataset.path, control.value]));
    const before = new Map(fields.map(field => [JSON.stringify(field.port), field]));
    action = described;
    fields = action.inputs.filter(port => !port.autofilled).sort((a, b) => Boolean(b.required) - Boolean(a.required)).map(port => before.get(JSON.stringify(port)) ?? new Field(port));
    headers = action.headers.map(({name, required, ...header}) => el('input', {name, required: Boolean(required), placeholder: header.default ?? ''}));
    fill(inputs, fields.map(field => field.node), !fields.length && !headers.length && el('p.muted', 'This action takes no input.'),
      headers.map((input, i) => labelled(input.name, input.required ? 'header · required' : 'header', action.headers[i].description, input)));
    for (const control of inputs.querySelectorAll('input:not([type=file]), textarea, select')) control.value ||= typed.get(control.name + control.dataset.path) ?? '';
  }
  const formOf = () => ({
    values: Object.fromEntries(fields.map(field => [field.port.name, field.isTouched() ? field.typed() : []])),
    files: Object.fromEntries(fields.map(field => [field.port.name, field.file?.name])),
    headers: Object.fromEntries(headers.filter(input => input.value).map(input => [input.name, input.value])),
    durable: durable.checked,
  });

  function show(next) {
    run?.leave();
    run = next;
    unfinished.set(name, run);
    fill(result, run.node);
    run.onstored = id => remembered.set(`run.${name}`, id);
    run.onend = error => {
      if (unfinished.get(name) === next) unfinished.delete(name);
      remembered.set(`run.${name}`, '');
      fill(busy);
      if (signal.aborted) next.leave();
      else if (error) point(error);
    };
  }
  function point(error) {
    const named = error.code === 'INVALID_ARGUMENT' && error.message.match(/(?:input )?"([^"]+)"/)?.[1];
    const field = fields.find(({port}) => port.name === named);
    if (error.control) mark(error);
    else if (field) field.mark(error);
    else result.querySelector('[role=alert]')?.scrollIntoView({block: 'nearest'});
  }
  function onsubmit(event) {
    event.preventDefault();
    clearMarks(form);
    if (run && !run.finished) return fill(busy, el('p.notice', 'The last call has not finished. Cancel it, or wait for it.'));
    try {
      const {headers} = formOf();
      const inputsOf = async cancelled => Object.fromEntries(await Promise.all(fields.map(async field => [field.port.name, await field.input(cancelled)])));
      show(new Run(session));
      if (durable.checked) run.submit(action, inputsOf, headers);
      else run.call(action, inputsOf, headers);
      result.scrollIntoView({block: 'nearest'});
    } catch (error) {
      mark(error);
    }
  }

  if (unfinished.get(name)?.signal.aborted === false) show(unfinished.get(name));
  else if (remembered.get(`run.${name}`)) {
    show(new Run(session));
    run.resume(remembered.get(`run.${name}`));
  }
  signal.addEventListener('abort', () => run?.finished && run.leave());
  return [el('div.playground', form, result), setAction, formOf];
}
