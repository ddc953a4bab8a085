// JSON as a tree, whose branches are built when they open.

import {el} from './dom.js';

const membersShown = 200, textShown = 5000, previewShown = 56;
const cut = (text, length) => text.length > length ? `${text.slice(0, length)}…` : text;

// tree opens depth levels at first.
export function tree(value, depth, label) {
  const name = label !== undefined && el('span.key', `${label}: `);
  const members = value && typeof value === 'object' && !JSON.isRawJSON?.(value) ? Object.entries(value) : [];
  if (!members.length) return el('div.tree', name, el(typeof value === 'string' ? 'span.string' : 'span.literal', cut(JSON.stringify(value), textShown)));
  const node = el('details.tree', el('summary', name, el('span.preview', cut(JSON.stringify(value), previewShown))));
  const grow = () => {
    if (node.childElementCount > 1) return;
    node.append(...members.slice(0, membersShown).map(([key, member]) => tree(member, members.length > 20 ? 0 : depth - 1, key)));
    if (members.length > membersShown) node.append(el('div.tree.muted', `and ${members.length - membersShown} more`));
  };
  node.open = depth > 0;
  node.ontoggle = grow;
  if (node.open) grow();
  return node;
}
