// One action: its playground, ports, headers, hints and snippets.

import {get} from './api.js';
import {badge, el, failure, fill, section, table, tag} from './dom.js';
import {count, duration} from './format.js';
import {mesh} from './mesh.js';
import {playground} from './playground.js';
import {snippets} from './snippets.js';
import {tree} from './tree.js';

export function actionView(signal, name, session) {
  const [load, notice, about, ports] = [el('span'), el('div', el('p.lead', 'Loading…')), el('div'), el('div')];
  const [trial, setAction, formOf] = playground(name, signal, session), [examples, showExamples] = snippets(name, formOf, signal);
  const body = el('div', {hidden: true, oninput: showExamples}, about, section('Try it', trial), section('Ports and headers', ports), section('Call it', examples));
  let edition, shown;

  async function describe() {
    const {actions: [action]} = await get(`actions/${encodeURIComponent(name)}`, signal), text = JSON.stringify(action);
    fill(notice, shown && shown !== text && el('p.notice', 'The action has changed, and this page with it.'));
    if (shown === text) return;
    shown = text;
    const whole = {inputs: [], outputs: [], headers: [], ...action};
    fill(about, summary(whole));
    fill(ports, reference(whole));
    setAction(whole);
    showExamples();
    body.hidden = false;
  }
  mesh.watch(signal, now => {
    const action = now.actions.find(listed => listed.name === name);
    fill(load, action?.workers ? tag(count(action.workers, 'worker')) : badge('no worker'), action?.conflicts && badge('conflict'));
    if (edition === now.edition) return;
    edition = now.edition;
    describe().catch(error => {
      if (error.status !== 404) edition = null;
      fill(notice, failure(error));
    });
  });
  return [el('a.back', {href: '#/actions'}, '← Catalogue'), el('div.title', el('h1', name), load), notice, body];
}

function summary(action) {
  const hints = action.actionmesh ?? {};
  const labels = [
    hints.read_only && 'read-only', hints.idempotent && 'idempotent', hints.open_world && 'open world', hints.internal && 'internal',
    hints.timeout_seconds && `timeout ${duration(hints.timeout_seconds)}`, hints.version && `version ${hints.version}`,
    hints.tool_name && `tool ${hints.tool_name}`, hints.agent && `agent ${hints.agent.name}`,
    ...(hints.scopes ?? []).map(scope => `scope ${scope}`), ...(hints.tags ?? []).map(name => `#${name}`),
  ];
  return [
    el('p.lead', hints.title && el('strong', hints.title, '. '), action.description),
    el('p', hints.destructive && badge('destructive'), labels.filter(Boolean).map(tag)),
  ];
}

function reference({inputs, outputs, headers, actionmesh: hints}) {
  const row = (kind, item) => el('tr', el('td.name', item.name), el('td', kind), el('td', el('code', item.type)),
    el('td', [item.unary === false && 'stream', kind === 'output' && hints?.lines?.includes(item.name) && 'lines', item.required && 'required', item.autofilled && 'autofilled', item.default && `default ${item.default}`].filter(Boolean).map(tag)),
    el('td.prose', item.description, item.json_schema && tree(JSON.stringify(item.json_schema), 0, 'schema')));
  const rows = [inputs.map(port => row('input', port)), outputs.map(port => row('output', port)), headers.map(header => row('header', header))].flat();
  return rows.length ? table(['Name', 'Kind', 'Type', 'Notes', 'Description'], rows)[0] : el('p.muted', 'It has none.');
}
