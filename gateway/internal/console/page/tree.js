// JSON as a tree, whose branches are built when they open.

import {el} from './dom.js';

const membersShown = 200, textShown = 5000, previewShown = 56;
const cut = (text, length) => text.length > length ? `${text.slice(0, length)}…` : text;

// membersOf returns the names and the texts of the members of some JSON. JSON.parse would reorder them, and rewrite numbers.
function membersOf(json) {
  const members = [];
  let depth = 0, from = 0, name = null;
  for (const {0: token, index} of json.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{},:]/g)) {
    if (depth === 1 && ':,]}'.includes(token)) {
      const text = json.slice(from, index).trim();
      if (token === ':') name = JSON.parse(text);
      else if (text) members.push([name ?? members.length, text]);
      from = index + 1;
    }
    if (token === '[' || token === '{') depth++;
    else if (token === ']' || token === '}') depth--;
    from ||= index + 1;
  }
  return members;
}

// tree shows the text of some JSON, and opens depth levels at first.
export function tree(json, depth, label) {
  const name = label !== undefined && el('span.key', `${label}: `);
  if (!/^\s*[[{]\s*[^\s\]}]/.test(json)) return el('div.tree', name, el(json.startsWith('"') ? 'span.string' : 'span.literal', cut(json, textShown)));
  const node = el('details.tree', el('summary', name, el('span.preview', cut(json, previewShown))));
  const grow = () => {
    if (node.childElementCount > 1) return;
    const members = membersOf(json);
    node.append(...members.slice(0, membersShown).map(([key, member]) => tree(member, members.length > 20 ? 0 : depth - 1, key)));
    if (members.length > membersShown) node.append(el('div.tree.muted', `and ${members.length - membersShown} more`));
  };
  node.open = depth > 0;
  node.ontoggle = grow;
  if (node.open) grow();
  return node;
}
