// A call in time: its wait, each worker that had it, its steps and its children.

import {isUnfinished, stateOf} from './calls.js';
import {badge, callLink, el, keyedList, section, setText} from './dom.js';
import {duration} from './format.js';
import {stepState} from './steps.js';

const seconds = time => Date.parse(time) / 1000;

// spanOf returns when a call was made, and when it ended or else now.
function spanOf(call, now) {
  const to = seconds(isUnfinished(call) ? now : call.ended ?? call.updated);
  return {from: call.submitted ? seconds(call.submitted) : to - call.waited_seconds - call.ran_seconds, to};
}

function rowsOf(call, steps, children, now) {
  const {from, to} = spanOf(call, now), rows = [];
  // Of a durable call that is between attempts, only the whole is known.
  if (call.submitted && !call.ended) rows.push({label: 'Since it was submitted', state: stateOf(call), from, to});
  else {
    let at = call.worker ? Math.min(from + call.waited_seconds, to) : to;
    rows.push({label: `Waited for a worker${call.attempt > 1 && !call.moves ? ', with its earlier attempts' : ''}`, state: call.worker ? 'waited' : call.state, from, to: at});
    for (const move of call.moves ?? []) {
      rows.push({label: `On ${move.from}, and moved: ${move.reason}`, state: 'lost', from: Math.min(at, from + move.after_seconds), to: from + move.after_seconds});
      at = from + move.after_seconds;
    }
    if (call.worker) rows.push({label: `On ${call.worker}`, state: stateOf(call), from: at, to});
  }
  const parts = [
    ...steps.map(step => ({label: `Step ${step.name}`, child: step.child, state: stepState(step), from: seconds(step.began), to: step.ended ? seconds(step.ended) : to})),
    ...children.filter(child => !steps.some(step => step.child === child.id))
      .map(child => ({label: `Child ${child.action}`, child: child.id, state: stateOf(child), ...spanOf(child, now)})),
  ];
  return [...rows, ...parts.sort((a, b) => a.from - b.from)];
}

// timeline returns [node, show].
export function timeline() {
  const [list, note] = [el('div.card.timeline'), el('small')];
  const node = Object.assign(section('Timeline', list, note), {hidden: true});
  const showRows = keyedList(list, row => row.key, ({label, child, state}) => {
    const [bar, took] = [el(`div.bar.${badge(state).classList[1]}`), el('span.number.muted')];
    const name = child ? Object.assign(callLink(child), {className: '', textContent: label}) : label;
    const row = el('div', el('span', name, ' ', badge(state)), el('div.track', bar), took);
    row.style.display = 'contents';
    return [row, ({left, width, from, to}) => {
      Object.assign(bar.style, {marginLeft: `${left}%`, width: `${width}%`});
      setText(took, duration(Math.max(to - from, 0)));
    }];
  });
  return [node, (call, steps, children, {now, more, before, after}) => {
    const rows = rowsOf(call, steps, children, now);
    const start = Math.min(...rows.map(row => row.from)), scale = 100 / (Math.max(...rows.map(row => row.to)) - start || 1);
    showRows(rows.map((row, i) => ({...row, key: [i, row.label, row.child, row.state].join(), left: (row.from - start) * scale, width: (row.to - row.from) * scale})));
    setText(note, more || before || after ? 'It has more children than are shown.' : children.length ? 'A child that has succeeded is shown only if it was sampled.' : '');
    node.hidden = false;
  }];
}
