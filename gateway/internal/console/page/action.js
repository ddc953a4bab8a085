// One action: its playground, ports, headers, hints and snippets.

import {get} from './api.js';
import {badge, el, failure, fill, section, table, tag} from './dom.js';
import {count, duration} from './format.js';
import {mesh} from './mesh.js';
import {playground} from './playground.js';
import {tree} from './tree.js';

export function actionView(signal, name) {
  const [load, body] = [el('span'), el('div', el('p.lead', 'Loading…'))];
  mesh.watch(signal, now => {
    const action = now.actions.find(listed => listed.name === name);
    fill(load, action?.workers ? tag(count(action.workers, 'worker')) : badge('no worker'), action?.conflicts && badge('conflict'));
  });
  const path = encodeURIComponent(name);
  Promise.all([get(`actions/${path}`, signal), get(`console/api/snippets/${path}`, signal)]).then(
    ([{actions: [action]}, snippets]) => fill(body, details({inputs: [], outputs: [], headers: [], ...action}, snippets, signal)),
    error => fill(body, failure(error)));
  return [el('a.back', {href: '#/actions'}, '← Catalogue'), el('div.title', el('h1', name), load), body];
}

function details(action, snippets, signal) {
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
    section('Try it', playground(action, signal)),
    section('Ports and headers', reference(action)),
    section('Call it', snippetTabs(snippets)),
  ];
}

function reference({inputs, outputs, headers}) {
  const row = (kind, item) => el('tr', el('td.name', item.name), el('td', kind), el('td', el('code', item.type)),
    el('td', [item.unary === false && 'stream', item.required && 'required', item.autofilled && 'autofilled', item.default && `default ${item.default}`].filter(Boolean).map(tag)),
    el('td.prose', item.description, item.json_schema && tree(item.json_schema, 0, 'schema')));
  const rows = [inputs.map(port => row('input', port)), outputs.map(port => row('output', port)), headers.map(header => row('header', header))].flat();
  return rows.length ? table(['Name', 'Kind', 'Type', 'Notes', 'Description'], rows)[0] : el('p.muted', 'It has none.');
}

function snippetTabs(snippets) {
  const code = el('pre.snippet', {tabIndex: 0});
  const copy = el('button', {async onclick() {
    getSelection().selectAllChildren(code); // the clipboard is open only to HTTPS and loopback
    copy.textContent = await navigator.clipboard?.writeText(code.textContent).then(() => 'Copied', () => null) ?? 'Selected';
  }});
  const tabs = Object.entries({command: 'Command line', curl: 'curl', go: 'Go'}).map(([key, title]) => el('button.chip', {value: key, onclick() {
    for (const tab of tabs) tab.ariaPressed = tab === this;
    [code.textContent, copy.textContent] = [snippets[key], 'Copy'];
  }}, title));
  tabs[0].onclick();
  return el('div.card', el('div.row', el('div.chips', tabs), copy), code);
}
