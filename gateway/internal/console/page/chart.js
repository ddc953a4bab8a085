// A figure with a chart of its last minute.

import {el, setText} from './dom.js';
import * as format from './format.js';
import {samples} from './mesh.js';

const formats = {waiting: format.number, rate: format.rate, errors: format.rate, latency: format.duration};
const height = 24;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// chart returns [node, update], where update takes the series.
export function chart(figure) {
  const [value, area, line] = [el('span.value'), svg('polygon', {}), svg('polyline', {})];
  const node = el(`div.chart.${figure}`, value,
    svg('svg', {viewBox: `0 0 ${samples - 1} ${height}`, preserveAspectRatio: 'none', 'aria-hidden': 'true'}, area, line));
  return [node, (series = []) => {
    const peak = Math.max(0, ...series), padded = [...Array(samples - series.length).fill(0), ...series];
    const points = padded.map((sample, x) => `${x},${(height - 1 - (height - 3) * sample / (peak || 1)).toFixed(1)}`).join(' ');
    line.setAttribute('points', points);
    area.setAttribute('points', `0,${height} ${points} ${samples - 1},${height}`);
    setText(value, formats[figure](padded.at(-1)));
    node.classList.toggle('idle', peak === 0);
    node.title = `Peak in the last minute: ${formats[figure](peak)}`;
  }];
}
