// Building the page. Strings only ever become text nodes.

// el('a.quiet', {href}, 'text') makes an element. Children that are false or null are left out.
export function el(selector, ...parts) {
  const [tag, ...classes] = selector.split('.');
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  if (parts[0]?.constructor === Object) Object.assign(node, parts.shift());
  return fill(node, ...parts);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(child => child || child === 0));
  return node;
}

// setText leaves equal text alone, which keeps what the user has selected.
export function setText(node, text) {
  if (node.textContent !== String(text)) node.textContent = text;
}

// keyedList returns a function that makes parent show items. Nodes last as long as
// their keys do, and so keep the focus. create returns [node, update].
export function keyedList(parent, keyOf, create) {
  let shown = new Map();
  return items => {
    const next = new Map(items.map(item => [keyOf(item), shown.get(keyOf(item)) ?? create(item)]));
    for (const [key, [node]] of shown) if (!next.has(key)) node.remove();
    shown = next;
    let position = parent.firstChild;
    for (const item of items) {
      const [node, update] = next.get(keyOf(item));
      if (node === position) position = node.nextSibling;
      else parent.insertBefore(node, position);
      update?.(item);
    }
  };
}

// table returns a table and its body. A heading that ends in # is over numbers.
export function table(headings, rows = []) {
  const body = el('tbody', rows);
  const head = el('tr', headings.map(text => el(text.endsWith('#') ? 'th.number' : 'th', {scope: 'col'}, text.replace('#', ''))));
  return [el('div.card.scroll', el('table', el('thead', head), body)), body];
}

const tones = {
  succeeded: 'good', ended: 'good', running: 'busy', open: 'busy', waiting: 'warn', draining: 'warn',
  failed: 'bad', exhausted: 'bad', incomplete: 'bad', conflict: 'bad', 'no worker': 'bad', destructive: 'bad', lost: 'bad',
  'worker silent': 'bad', 'not known': 'warn', cancelling: 'warn', paused: 'warn', unhealthy: 'bad',
};

export const badge = text => el(`span.badge.${Object.hasOwn(tones, text) ? tones[text] : 'plain'}`, text);
export const tag = text => el('span.badge.plain', text);
export const section = (title, ...children) => el('section', el('h2', title), children);
export const empty = (title, ...advice) => el('div.card.empty', el('strong', title), el('p', advice));
export const failure = error => el('p.notice.bad', {role: 'alert'}, error.code && el('strong', error.code, ' '), error.message);
export const actionLink = name => el('a.name', {href: `#/actions/${encodeURIComponent(name)}`}, name);
export const callLink = id => el('a.id', {href: `#/calls/${encodeURIComponent(id)}`}, id);

export const notKnown = (what, why) => el('p.notice.warn', `${what} not known: ${why}`);

// A view keeps its search in the address, where Back and a reload find it.
export const address = {
  read: () => new URLSearchParams(location.hash.split('?')[1]),
  write(values) {
    const query = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
    history.replaceState(null, '', location.hash.split('?')[0] + (query && `?${query}`));
  },
};

// more returns a button that lifts the limit on a long list.
export function more(step, changed) {
  const button = el('button.more', {hidden: true, onclick() { limit += 4 * step; changed(); }});
  let limit = step;
  return [button, items => {
    button.hidden = items.length <= limit;
    setText(button, `Show more (${(items.length - limit).toLocaleString()} left)`);
    return items.slice(0, limit);
  }];
}
