// The form's field for one input.

import {el} from './dom.js';
import {kindOf} from './format.js';

const lines = text => text === '' ? [] : text.replace(/\r?\n$/, '').split(/\r?\n/);
const typeOf = schema => [schema.type ?? []].flat().find(type => type !== 'null');
// A schema that allows one shape or else anything suggests that shape.
const hintOf = schema => JSON.stringify(schema.anyOf?.slice(1)) === '[{}]' ? schema.anyOf[0] : schema;

export const labelled = (name, note, description, ...controls) =>
  el('div.field', el('label', el('span.row', el('span.name', name), el('span.muted', note)), controls[0]), controls.slice(1), description && el('small', description));

// A Field gives the values of an input as a person types them: text as it is, and JSON as JSON.
export class Field {
  constructor(port) {
    const schema = hintOf(port.json_schema ?? {});
    Object.assign(this, {port, kind: kindOf(port.type)});
    this.members = this.kind === 'json' && port.unary ? membersOf(schema) : [];
    this.editor = this.kind === 'bytes' || this.members.length ? null : editor(schema, this.kind, port.unary, port.name);
    if (this.kind === 'bytes' || !port.unary || this.editor?.node.tagName === 'TEXTAREA') {
      this.picker = el('input', {type: 'file', name: `${port.name}.file`, ariaLabel: `A file for ${port.name}`, onchange: () => this.#chose()});
    }
    this.#chose();
    const note = [port.type, !port.unary && 'stream', port.required && 'required'].filter(Boolean).join(' · ');
    this.node = this.members.length
      ? el('fieldset', el('legend.name', port.name), port.description && el('small', port.description), this.members.map(member => member.field))
      : labelled(port.name, note, port.description, ...[this.editor?.node, this.picker].filter(Boolean));
  }

  get file() { return this.picker?.files[0]; }

  #chose() {
    const control = this.editor?.node ?? this.picker;
    if (control) control.required = Boolean(this.port.required);
    if (this.editor) this.editor.node.disabled = Boolean(this.file);
  }

  // typed returns what has been typed.
  typed() {
    if (!this.members.length) return this.editor?.values() ?? [];
    const given = this.members.flatMap(({name, values}) => values().map(value => `${JSON.stringify(name)}:${value}`));
    return given.length || this.port.required ? [`{${given.join()}}`] : [];
  }

  // json returns the input's member of the arguments, with the file's content if there is one.
  async json() {
    let values;
    if (this.file && this.kind === 'bytes') values = [await base64(this.file)];
    else if (this.file) values = this.port.unary ? [await textOf(this.file)] : lines(await textOf(this.file));
    else values = this.typed();
    if (!values.length) return [];
    const written = this.kind === 'json' ? values.filter(value => value.trim()) : values.map(value => JSON.stringify(value));
    return [`${JSON.stringify(this.port.name)}:${this.port.unary ? written[0] : `[${written.join()}]`}`];
  }
}

function membersOf(schema) {
  return Object.entries(schema.properties ?? {}).map(([name, member]) => {
    const {node, values} = editor(member, 'json', true, name), required = schema.required?.includes(name);
    const note = [typeOf(member), required && 'required'].filter(Boolean).join(' · ');
    return {name, values, field: labelled(name, note, member.description, node)};
  });
}

// editor returns a control, and a function for its values. An empty control has none.
function editor(schema, kind, unary, name) {
  const type = typeOf(schema), choices = schema.enum ?? (type === 'boolean' ? [true, false] : null);
  const shown = value => typeof value === 'string' ? value : JSON.stringify(value) ?? '';
  let node = el('textarea', {rows: unary ? 2 : 4, spellcheck: false, placeholder: unary ? shown(schema.default) : 'One value on each line'});
  let write = text => text;
  if (unary && choices) {
    node = el('select', el('option', {value: ''}, shown(schema.default) && `${shown(schema.default)} (default)`),
      choices.map(choice => el('option', {value: kind === 'json' ? JSON.stringify(choice) : choice}, shown(choice))));
  } else if (unary && (type === 'integer' || type === 'number')) {
    node = el('input', {type: 'number', step: type === 'integer' ? 1 : 'any', placeholder: shown(schema.default)});
    write = text => text.replace(/^(-?)0*(?=\d)|^(-?)(?=\.)/, (_, sign, bare) => sign ?? `${bare}0`);
  } else if (kind === 'json' && type === 'string') {
    write = JSON.stringify;
  } else if (kind === 'json') {
    node.placeholder ||= `JSON${type ? ` ${type}` : ''}`;
    write = text => checked(text, name);
  }
  node.name = name;
  const texts = () => unary ? [node.value].filter(Boolean) : lines(node.value).filter(line => kind !== 'json' || line.trim());
  return {node, values: () => texts().map(text => write(text))};
}

function checked(text, name) {
  try {
    JSON.parse(text);
    return text;
  } catch (error) {
    throw new Error(`“${name}” is not valid JSON: ${error.message}`);
  }
}

async function textOf(file) {
  const data = await file.arrayBuffer();
  try {
    return new TextDecoder('utf-8', {fatal: true}).decode(data);
  } catch {
    throw new Error(`“${file.name}” is not UTF-8 text.`);
  }
}

function base64(file) {
  return new Promise((resolve, reject) => Object.assign(new FileReader(), {
    onload() { resolve(this.result.split(',')[1] ?? ''); },
    onerror() { reject(this.error); },
  }).readAsDataURL(file));
}
