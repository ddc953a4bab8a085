// The frame of the page: routes, signing in, and the theme.

import {actionView} from './action.js';
import {credential, remembered} from './api.js';
import {callView} from './call.js';
import {callsView} from './calls.js';
import {catalogue} from './catalogue.js';
import {el, failure, fill, setText} from './dom.js';
import {mesh} from './mesh.js';
import {overview} from './overview.js';
import {plansView} from './plans.js';

const [main, outage, signOut] = ['main', '#outage', '#sign-out'].map(selector => document.querySelector(selector));
// A view's requests end when it is left, and all of them when the user signs out.
let view, session;

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function route() {
  if (session.signal.aborted) return;
  view?.abort();
  view = new AbortController();
  const [, area = '', item] = location.hash.split('?')[0].split('/'), name = item && decoded(item);
  const show = new Map([['actions', name ? actionView : catalogue], ['calls', name ? callView : callsView], ['plans', plansView]]).get(area) ?? overview;
  fill(main, show(AbortSignal.any([view.signal, session.signal]), name, session.signal));
  for (const link of document.querySelectorAll('nav a')) link.ariaCurrent = link.hash === `#/${area}` ? 'page' : null;
  document.title = `${main.querySelector('h1').textContent} · actionmesh`;
}

function start() {
  session = new AbortController();
  mesh.follow(session.signal, error => {
    if (error.status === 401) return askForCredential(credential() && error);
    Object.assign(outage, {hidden: false, textContent: `What is shown may be out of date. ${error.message}`});
  });
  mesh.watch(session.signal, ({user}) => {
    [outage.hidden, signOut.hidden] = [true, !user];
    setText(signOut, `Sign out ${user}`);
  });
  route();
}

function askForCredential(error) {
  session.abort();
  remembered.clear();
  document.title = 'actionmesh';
  outage.hidden = signOut.hidden = true;
  const input = el('input', {type: 'password', name: 'credential', required: true, autocomplete: 'current-password', pattern: '\\s*[!-~]+\\s*'});
  fill(main, el('form.card.sign-in', {onsubmit(event) {
    event.preventDefault();
    remembered.set('credential', input.value.trim());
    start();
  }}, el('h1', 'Sign in'), error && failure(error),
  el('div.field', el('label', 'API key or token', input), el('small', 'It is kept in this tab until you close it.')), el('button.primary', 'Sign in')));
  input.focus();
}

const root = document.documentElement;
root.dataset.theme = localStorage.getItem('actionmesh.theme') ?? '';
document.querySelector('#theme').onclick = () => {
  const dark = root.dataset.theme ? root.dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  root.dataset.theme = dark ? 'light' : 'dark';
  localStorage.setItem('actionmesh.theme', root.dataset.theme);
};
signOut.onclick = () => {
  remembered.clear();
  location.reload();
};
addEventListener('hashchange', () => {
  route();
  main.focus({preventScroll: true});
  scrollTo(0, 0);
});
start();
