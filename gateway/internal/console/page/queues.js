// The queues in which calls wait, in the order in which workers serve them.

import {actionLink, el, fill, section, table} from './dom.js';

// queueSection returns a section, and a function that shows queues in it.
export function queueSection(title) {
  const [frame, body] = table(['Action', 'Priority#', 'Tenant', 'Version', 'Kind', 'Calls#']);
  const node = section(title, frame);
  node.hidden = true;
  let shown;
  return [node, queues => {
    node.hidden = !queues.length;
    const text = JSON.stringify(queues);
    if (text === shown) return;
    shown = text;
    fill(body, queues.map(queue => el('tr',
      el('td', actionLink(queue.action)), el('td.number', queue.priority), el('td', queue.tenant ?? ''), el('td', queue.version ?? ''),
      el('td', queue.durable ? 'durable' : 'live'), el('td.number', queue.waiting.toLocaleString('en')))));
  }];
}
