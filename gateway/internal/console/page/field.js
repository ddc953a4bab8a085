// The form's field for one input.

import {el} from './dom.js';
import {captioned, checked, editor, misfit, simplified} from './editor.js';
import {fileValues, wholeFile} from './file.js';
import {kindOf} from './format.js';
import {Chunk} from './sdk.js';

const keepDigits = (_, value, {source} = {}) => /^-?\d{16,}$/.test(source) ? BigInt(source) : value;

// A Field gives the values of an input as a person types them: text as it is, and JSON as JSON.
export class Field {
  #editor = null;

  constructor(port) {
    Object.assign(this, {port, kind: kindOf(port.type)});
    const root = port.json_schema ?? {}, schema = simplified(root);
    if (this.kind !== 'bytes' && port.unary) {
      this.#editor = editor(this.kind === 'json' ? schema : {...schema, type: 'string', nullable: false}, {root, name: port.name, path: ''});
      this.control = this.#editor.node;
    } else if (this.kind !== 'bytes') {
      this.control = el('textarea.lines', {name: port.name, rows: 4, spellcheck: false, placeholder: 'One value on each line'});
    }
    this.quotes = schema.type === 'string';
    this.needed = Boolean(port.required) && !schema.nullable;
    if (!this.control || this.control.tagName === 'TEXTAREA') {
      this.picker = el('input', {type: 'file', name: `${port.name}.file`, ariaLabel: `A file for ${port.name}`, onchange: () => this.#chose()});
      this.remove = el('button.quiet', {type: 'button', name: `${port.name}.remove`, onclick: () => this.#removeFile()}, 'Remove the file');
    }
    this.#chose();
    const note = [port.type, !port.unary && 'stream', this.needed && 'required'].filter(Boolean).join(' · ');
    this.node = captioned(this.control ?? this.picker, port.name, note, port.description, this.control && this.picker, this.remove);
  }

  get file() { return this.picker?.files[0]; }

  #chose() {
    (this.control ?? this.picker).required = this.needed;
    if (this.control) this.control.disabled = Boolean(this.file);
    if (this.remove) this.remove.hidden = !this.file;
  }

  #removeFile() {
    this.picker.value = '';
    this.#chose();
    this.picker.dispatchEvent(new Event('input', {bubbles: true}));
  }

  // isTouched tells an empty form from one that gives {} or null for a required input.
  isTouched() {
    return !this.#editor || this.#editor.text(false) !== undefined;
  }

  // typed returns what has been typed. It throws for JSON that is not.
  typed() {
    if (this.file || !this.control) return [];
    if (this.#editor) {
      const json = this.#editor.text(this.port.required);
      return json === undefined ? [] : [this.kind === 'json' ? json : JSON.parse(json)];
    }
    const lines = this.control.value === '' ? [] : this.control.value.replace(/\n$/, '').split('\n');
    if (this.kind !== 'json') return lines;
    return lines.filter(line => line.trim()).map(line => this.quotes ? JSON.stringify(line) : checked(line, this.control));
  }

  // input returns what the SDK takes for the port, or undefined. A file for a stream is read as it is sent, until signal aborts.
  async input(signal) {
    if (!this.file) {
      const values = this.typed().map(text => this.#valueOf(text));
      return this.port.unary ? values[0] : values;
    }
    const asText = this.kind === 'text' || this.kind === 'json';
    const convert = value => asText ? this.#valueOf(value) : new Chunk(value, this.#fileType());
    const source = {picker: this.picker, asText, skipsBlanks: this.kind === 'json', convert, signal};
    return this.port.unary ? wholeFile(source) : fileValues(source);
  }

  #valueOf(text) {
    if (this.kind !== 'json') return text;
    checked(text, this.file ? this.picker : this.control);
    return /json/i.test(this.port.type) ? new Chunk(new TextEncoder().encode(text), this.port.type) : JSON.parse(text, keepDigits);
  }

  // A piece of a text or of JSON is neither.
  #fileType() {
    if (!this.port.type.includes('*')) return this.port.type;
    return this.port.unary || kindOf(this.file.type) === 'bytes' ? this.file.type : '';
  }

  // mark shows an error at the control that it names, or else at the field.
  mark(error) {
    const [, path, rule] = error.message.match(/field "([^"]+)": (.*)/s) ?? [];
    const named = [...this.node.querySelectorAll('[data-path]')].filter(({dataset}) => dataset.path.replace(/^\./, '') === path);
    if (named.length === 1) return mark(misfit(named[0], `“${path}” ${rule}`));
    const message = error.message.replace(/^.*?input "[^"]+" of action "[^"]+": (?=must|lacks|has no)/, `“${this.port.name}” `);
    mark(misfit(error.control ?? (this.file ? this.picker : this.control ?? this.picker), message));
  }
}

// mark shows a misfit below its control, and brings that into view.
export function mark({control, message}) {
  control.ariaInvalid = true;
  const note = el('p.notice.bad.mark', {role: 'alert'}, message);
  control.closest('.field, fieldset').append(note);
  control.focus({preventScroll: true});
  note.scrollIntoView({block: 'center'});
}

export function clearMarks(form) {
  for (const note of form.querySelectorAll('.mark')) note.remove();
  for (const control of form.querySelectorAll('[aria-invalid]')) control.ariaInvalid = null;
}
