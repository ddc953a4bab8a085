// Requests to the gateway. Paths are relative, because it may be mounted under a prefix.

// remembered lasts as long as the tab, and belongs to whoever is signed in.
export const remembered = {
  get: name => sessionStorage.getItem(`actionmesh.${name}`) ?? '',
  set: (name, value) => sessionStorage.setItem(`actionmesh.${name}`, value),
  clear() {
    for (const key of Object.keys(sessionStorage)) if (key.startsWith('actionmesh.')) sessionStorage.removeItem(key);
  },
};

// credential is never a cookie, so no other site can use it.
export const credential = () => remembered.get('credential');
export const callPath = id => `console/api/calls/${encodeURIComponent(id)}`;

// request returns the JSON of an answer. It has a patience, because a frozen gateway neither answers nor hangs up.
async function request(path, {signal, patience = 20_000, ...options}) {
  const headers = credential() ? {Authorization: `Bearer ${credential()}`} : {};
  let response, text;
  try {
    response = await fetch(path, {...options, headers, signal: AbortSignal.any([signal ?? [], AbortSignal.timeout(patience)].flat())});
    text = await response.text();
  } catch (error) {
    throw signal?.aborted ? error : new Error('The gateway does not answer.');
  }
  signal?.throwIfAborted();
  if (response.ok) return JSON.parse(text);
  const problem = response.headers.get('Content-Type')?.includes('json') ? JSON.parse(text) : {};
  throw Object.assign(new Error(problem.detail ?? `The gateway answered ${response.status}.`), {code: problem.code, status: response.status});
}

export const get = (path, signal, patience) => request(path, {signal, patience});
export const post = (path, body, signal) => request(path, {method: 'POST', body, signal});

export const pause = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));

// poll gives show a fresh answer every interval, until signal aborts or show returns false.
export async function poll(path, {interval, patience, signal}, show, fail) {
  while (!signal.aborted) {
    try {
      if (!document.hidden && show(await get(path, signal, patience)) === false) return;
    } catch (error) {
      if (signal.aborted) return;
      fail(error);
    }
    await pause(interval);
  }
}
