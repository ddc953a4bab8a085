// Requests to the gateway. Paths are relative, because it may be mounted under a prefix.

// credential lasts as long as the tab. It is never a cookie, so no other site can use it.
export const credential = {
  get: () => sessionStorage.getItem('actionmesh.credential') ?? '',
  set: value => sessionStorage.setItem('actionmesh.credential', value),
};

export const errorOf = problem => Object.assign(new Error(problem.detail), {code: problem.code, status: problem.status});

export async function send(path, options = {}) {
  const headers = new Headers(options.headers);
  if (credential.get()) headers.set('Authorization', `Bearer ${credential.get()}`);
  const response = await fetch(path, {...options, headers}).catch(error => {
    throw options.signal?.aborted ? error : new Error('The gateway does not answer.');
  });
  if (response.ok) return response;
  throw errorOf(await response.json().catch(() => ({status: response.status, detail: `The gateway answered ${response.status}.`})));
}

export const get = async (path, signal) => (await send(path, {signal})).json();

// poll gives show a fresh answer every interval, until signal aborts or show returns false.
export async function poll(path, interval, signal, show, fail) {
  while (!signal.aborted) {
    try {
      if (!document.hidden && show(await get(path, signal)) === false) return;
    } catch (error) {
      if (signal.aborted || fail(error) === false) return;
    }
    await new Promise(resolve => setTimeout(resolve, interval));
  }
}

// keepDigits spares integers that a double would round.
const keepDigits = (_, value, {source} = {}) => /^-?\d{16,}$/.test(source) ? JSON.rawJSON(source) : value;

// readEvents gives handle each server-sent event of a response. If handle returns false, it stops and does so too.
export async function readEvents(response, handle) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let begun = '';
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = piece.value.split('\n');
    lines[0] = begun + lines[0];
    begun = lines.pop();
    for (const line of lines) {
      if (line.startsWith('data: {') && handle(JSON.parse(line.slice(6), /[:,[]-?\d{16}/.test(line) ? keepDigits : undefined)) === false) {
        await reader.cancel();
        return false;
      }
    }
  }
}
