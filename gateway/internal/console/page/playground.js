// The playground: a form that makes a call, beside what comes of it.

import {send} from './api.js';
import {el, empty, failure, fill} from './dom.js';
import {Field, labelled} from './field.js';
import {Run} from './run.js';

// A browser reads no answer until its upload is done. A call that answers as it
// reads would stall on a file that is larger than the buffers between the two.
const stallingSize = 2 << 20;
// queryRoom is what the other inputs may take of the URL of an upload.
const queryRoom = 6000;

export function playground(action, signal) {
  const fields = action.inputs.filter(port => !port.autofilled).sort((a, b) => Boolean(b.required) - Boolean(a.required)).map(port => new Field(port));
  const headers = action.headers.map(({name, required, ...header}) => el('input', {name, required: Boolean(required), placeholder: header.default ?? ''}));
  const durable = el('input', {type: 'checkbox', name: 'durable'});
  const why = el('small', {hidden: true}, 'A browser cannot read an answer while it uploads, so a file of this size is safest in a durable call.');
  const result = el('div.result', empty('Nothing has run yet', 'Each output streams into its own pane here.'));
  let run;

  async function onsubmit(event) {
    event.preventDefault();
    try {
      const [query, options] = await requestOf(fields, headers), path = `${encodeURIComponent(action.name)}?${query}`;
      run?.leave();
      run = new Run(action.outputs, signal);
      fill(result, run.node);
      if (durable.checked) run.durable(async () => (await (await send(`submit/${path}`, {...options, signal: run.signal})).json()).id);
      else run.live(`invoke/${path}`, options);
    } catch (error) {
      run?.leave();
      fill(result, failure(error));
    }
  }
  function onchange({target}) {
    if (target.type !== 'file') return;
    why.hidden = action.outputs.every(port => port.unary) || !fields.some(field => field.file?.size > stallingSize);
    durable.checked ||= !why.hidden;
  }
  const form = el('form.card', {onsubmit, onchange, onkeydown(event) { if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) form.requestSubmit(); }},
    fields.map(field => field.node), !fields.length && !headers.length && el('p.muted', 'This action takes no input.'),
    headers.map((input, i) => labelled(input.name, input.required ? 'header · required' : 'header', action.headers[i].description, input)),
    el('div.row', el('label.check', durable, 'Durable'), el('button.primary', {title: 'Ctrl+Enter'}, 'Run')), why);
  return el('div.playground', form, result);
}

// requestOf uploads a lone file as it is, which has no limit of size. Otherwise all is JSON.
async function requestOf(fields, headerInputs) {
  const headers = Object.fromEntries(headerInputs.filter(input => input.value).map(input => [input.name, input.value]));
  const withFiles = fields.filter(field => field.file);
  if (withFiles.length === 1) {
    const typed = fields.filter(field => !field.file).flatMap(field => field.typed().map(text => [`arg.${field.port.name}`, text]));
    const query = String(new URLSearchParams([['upload', withFiles[0].port.name], ...typed]));
    if (query.length < queryRoom) return [query, {method: 'POST', headers, body: withFiles[0].file}];
  }
  const members = (await Promise.all(fields.map(field => field.json()))).flat();
  return ['', {method: 'POST', headers: {...headers, 'Content-Type': 'application/json'}, body: `{"arguments":{${members.join()}}}`}];
}
