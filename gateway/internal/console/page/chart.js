// A figure with a chart of its last hour.

import {el, setText} from './dom.js';
import * as format from './format.js';

export const titles = {waiting: 'Waiting', rate: 'Calls', errors: 'Errors', p50: 'Latency p50', p99: 'Latency p99'};
const formats = {waiting: format.number, rate: format.rate, errors: format.rate, p50: format.duration, p99: format.duration};
const width = 100, height = 24;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// chart returns [node, update], where update takes the points of the hour and then the present, or null if they are not known.
export function chart(figure) {
  const [value, area, line] = [el('span.value'), svg('polygon', {}), svg('polyline', {})];
  const node = el(`div.chart.${figure}`, value,
    svg('svg', {viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', 'aria-hidden': 'true'}, area, line));
  return [node, series => {
    const points = series ?? [], peak = Math.max(0, ...points);
    const path = points.map((sample, i) => `${(width * i / (points.length - 1)).toFixed(1)},${(height - 1 - (height - 3) * sample / (peak || 1)).toFixed(1)}`).join(' ');
    line.setAttribute('points', path);
    area.setAttribute('points', path && `0,${height} ${path} ${width},${height}`);
    setText(value, series ? formats[figure](series.at(-1)) : 'not known');
    node.classList.toggle('idle', peak === 0);
    node.title = series ? `Peak in the last hour: ${formats[figure](peak)}` : '';
  }];
}
