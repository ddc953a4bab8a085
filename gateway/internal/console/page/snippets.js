// Programs that make the call which the playground's form holds.

import {pause, post} from './api.js';
import {el, failure, fill} from './dom.js';

const languages = {command: 'Command line', curl: 'curl', python: 'Python', typescript: 'TypeScript', go: 'Go'};

// snippets returns [node, refresh].
export function snippets(name, formOf, signal) {
  const [code, problem] = [el('pre.snippet', {tabIndex: 0}), el('div')];
  const copy = el('button', {async onclick() {
    getSelection().selectAllChildren(code); // the clipboard is open only to HTTPS and loopback
    copy.textContent = await navigator.clipboard?.writeText(code.textContent).then(() => 'Copied', () => null) ?? 'Selected';
  }});
  const tabs = Object.entries(languages).map(([value, title]) => el('button.chip', {value, onclick: () => show(value)}, title));
  let chosen, programs = {}, asking;

  function show(language) {
    chosen = language;
    for (const tab of tabs) tab.ariaPressed = tab.value === chosen;
    [code.textContent, copy.textContent] = [programs[chosen] ?? '', 'Copy'];
  }
  async function refresh() {
    asking?.abort();
    asking = new AbortController();
    const current = AbortSignal.any([signal, asking.signal]);
    await pause(100); // for the next key
    try {
      programs = await post(`console/api/snippets/${encodeURIComponent(name)}`, JSON.stringify(formOf()), current);
      fill(problem);
    } catch (error) {
      if (current.aborted) return;
      programs = {};
      fill(problem, failure(error));
    }
    show(chosen);
  }
  show('command');
  return [el('div.card', el('div.row', el('div.chips', tabs), copy), problem, code), refresh];
}
