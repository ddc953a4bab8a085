// The catalogue: every action, searched by name, description and tag.

import {get} from './api.js';
import {actionLink, address, el, empty, failure, fill, keyedList, more, setText, tag} from './dom.js';
import {count} from './format.js';
import {mesh} from './mesh.js';

const tagsShown = 12;
const tagsOf = action => action.actionmesh?.tags ?? [];
const names = ports => (ports ?? []).map(port => port.unary ? port.name : `${port.name}…`).join(', ');

export function catalogue(signal) {
  let actions = [], chosen = address.read().get('tag'), listed = null;
  const search = el('input', {type: 'search', value: address.read().get('search') ?? '', placeholder: 'Search by name, description or tag', ariaLabel: 'Search actions', oninput: changed});
  const [summary, tags, list, note] = [el('p.lead', {role: 'status'}, 'Loading…'), el('div.chips'), el('ul.actions'), el('div')];
  const [button, limited] = more(60, render);
  const showActions = keyedList(list, action => action, action => [card(action)]);
  const showTags = keyedList(tags, name => name, name => {
    const chip = el('button.chip', {onclick() { chosen = chosen === name ? null : name; changed(); }}, name);
    return [chip, () => { chip.ariaPressed = chosen === name; }];
  });

  function changed() {
    address.write({search: search.value, tag: chosen});
    render();
  }
  function render() {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = actions.filter(action => (chosen === null || tagsOf(action).includes(chosen)) && words.every(word => action.text.includes(word)));
    setText(summary, (found.length < actions.length ? `${found.length.toLocaleString('en')} of ` : '') + count(actions.length, 'action'));
    showActions(limited(found));
    const common = [...Map.groupBy(actions.flatMap(tagsOf), name => name)].sort(([, a], [, b]) => b.length - a.length).slice(0, tagsShown);
    showTags([...new Set([...common.map(([name]) => name), chosen ?? []].flat())]);
    fill(note, !found.length && (actions.length ? empty('Nothing matches', 'Try fewer words, or another tag.')
      : empty('No actions yet', 'They come with their workers. Try ', el('code', 'actionmesh worker --samples'), '.')));
  }

  mesh.watch(signal, async now => {
    if (now.edition === listed) return;
    listed = now.edition;
    try {
      actions = (await get('actions', signal)).actions ?? [];
      for (const action of actions) action.text = [action.name, action.description, action.actionmesh?.title, ...tagsOf(action)].join(' ').toLowerCase();
      render();
    } catch (error) {
      listed = null;
      fill(note, failure(error));
    }
  });
  return [el('h1', 'Catalogue'), summary, search, tags, note, list, button];
}

function card(action) {
  return el('li.card',
    el('div.row', actionLink(action.name), el('span', tagsOf(action).slice(0, 3).map(tag))),
    el('p', action.description || el('span.muted', 'No description.')),
    el('code.muted', `(${names(action.inputs)}) → ${names(action.outputs) || 'nothing'}`));
}
