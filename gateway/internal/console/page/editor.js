// Controls for a value, made from its JSON Schema. An editor has a node, and text(),
// which returns what has been typed as JSON, or undefined if that is nothing.

import {el} from './dom.js';

// Deeper than this, a recursive schema gets a box for JSON.
const deepest = 4;

export const labelled = (name, note, description, ...controls) =>
  el('div.field', el('label', el('span.row', el('span.name', name), el('span.muted', note)), controls[0]), controls.slice(1), description && el('small', description));

// misfit is an error about one control.
export const misfit = (control, message) => Object.assign(new Error(message), {control});

// simplified follows references, and takes the one shape of a schema that also allows null, or anything.
export function simplified(schema, root = schema, hops = 0) {
  if (hops > 8) return {};
  const {$ref, anyOf, ...rest} = schema;
  if ($ref) return simplified({...$ref.split('/').slice(1).reduce((within, key) => within?.[key], root), ...rest}, root, hops + 1);
  const shapes = anyOf?.filter(choice => choice.type !== 'null' && Object.keys(choice).length);
  if (shapes?.length === 1) return {...simplified({...shapes[0], ...rest}, root, hops + 1), nullable: anyOf.some(choice => choice.type === 'null')};
  const types = [schema.type ?? []].flat(), others = types.filter(type => type !== 'null');
  return {...schema, type: others.length === 1 ? others[0] : undefined, nullable: types.includes('null')};
}

// editor takes a simplified schema. place has the root schema, the value's name, and its path, such as ".people[].age".
export function editor(schema, place) {
  const nests = place.path.split(/[.[]/).length <= deepest;
  let made;
  if (nests && Object.keys(schema.properties ?? {}).length) made = objectEditor(schema, place);
  else if (nests && schema.type === 'array' && schema.items && !schema.prefixItems) made = listEditor(schema, place);
  else made = scalarEditor(schema, place);
  made.node.dataset.path = place.path;
  return {node: made.node, text: needed => made.text(needed && !schema.nullable) ?? (needed && schema.nullable ? 'null' : undefined)};
}

// captioned gives an editor's node its name.
export function captioned(node, name, note, description, ...more) {
  if (node.tagName !== 'FIELDSET') return labelled(name, note, description, node, ...more);
  node.prepend(el('legend', el('span.name', name), ' ', el('span.muted', note)), description ? el('small', description) : '');
  node.append(...more.filter(Boolean));
  return node;
}

function objectEditor(schema, {root, path}) {
  const members = Object.entries(schema.properties).map(([name, given]) => {
    const member = simplified(given, root), required = schema.required?.includes(name), {node, text} = editor(member, {root, name, path: `${path}.${name}`});
    return {name, required, text, node: captioned(node, name, [member.type, required && !member.nullable && 'required'].filter(Boolean).join(' · '), member.description)};
  });
  return {node: el('fieldset', members.map(member => member.node)), text(needed) {
    if (!needed && members.every(member => member.text(false) === undefined)) return undefined;
    const given = members.map(({name, required, text}) => [JSON.stringify(name), text(required)]).filter(([, value]) => value !== undefined);
    return `{${given.map(pair => pair.join(':')).join()}}`;
  }};
}

function listEditor(schema, {root, name, path}) {
  const items = new Set(), rows = el('div');
  const changed = () => rows.dispatchEvent(new Event('input', {bubbles: true}));
  function add() {
    const item = editor(simplified(schema.items, root), {root, name, path: `${path}[]`});
    const row = el('div.item.field', item.node, el('button.quiet', {type: 'button', onclick() {
      items.delete(item);
      row.remove();
      changed();
    }}, 'Remove'));
    item.node.ariaLabel = `An item of ${name}`;
    items.add(item);
    rows.append(row);
    row.querySelector('[name]')?.focus();
    changed();
  }
  return {
    node: el('fieldset', rows, el('button.quiet', {type: 'button', name: `${name}.add`, onclick: add}, 'Add an item')),
    text: needed => items.size || needed ? `[${[...items].flatMap(item => item.text(true) ?? []).join()}]` : undefined,
  };
}

function scalarEditor(schema, {name}) {
  const {type} = schema, choices = schema.enum ?? (type === 'boolean' ? [true, false] : null);
  const shown = value => typeof value === 'string' ? value : JSON.stringify(value) ?? '';
  const placeholder = shown(schema.default ?? undefined);
  let node = el('textarea', {rows: 1, spellcheck: false, placeholder});
  let write = text => text;
  if (choices) {
    node = el('select', el('option', {value: ''}, placeholder && `${placeholder} (default)`), choices.map(choice => el('option', {value: JSON.stringify(choice)}, shown(choice))));
  } else if (type === 'integer' || type === 'number') {
    node = el('input', {type: 'number', step: type === 'integer' ? 1 : 'any', placeholder});
    write = text => text.replace(/^(-?)0*(?=\d)|^(-?)(?=\.)/, (_, sign, bare) => sign ?? `${bare}0`);
  } else if (type === 'string') {
    Object.assign(node, {onkeydown: submitOnEnter, title: 'Shift+Enter begins a new line'});
    write = JSON.stringify;
  } else {
    node.placeholder ||= `JSON${type ? ` ${type}` : ''}`;
    write = text => checked(text, node);
  }
  node.name = name;
  return {node, text: () => node.value ? write(node.value) : undefined};
}

function submitOnEnter(event) {
  if (event.key !== 'Enter' || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing) return;
  event.preventDefault();
  if (!event.repeat) this.form.requestSubmit();
}

// checked returns text if it is JSON.
export function checked(text, control) {
  try {
    JSON.parse(text);
    return text;
  } catch (error) {
    throw misfit(control, `“${control.name}” is not valid JSON: ${error.message}`);
  }
}
