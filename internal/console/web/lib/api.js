// Calls the console's API. An answer is { data, problems }, where problems names the servers that are missing from data.

export const apiURL = (path, query = {}) => `api/${path}?${new URLSearchParams(query)}`;

export const get = (path, query, signal) => call(apiURL(path, query), { signal });

export const post = (path, body) =>
  call(apiURL(path), { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) });

async function call(url, options) {
  let response, text;
  try {
    // The page's own address may hold a password, which fetch refuses.
    response = await fetch(new URL(url, location.origin + location.pathname), options);
    text = await response.text();
  } catch {
    throw new Error('The console does not answer. Is rmq still running?');
  }
  const answer = response.headers.get('Content-Type') === 'application/json' ? JSON.parse(text) : { error: text || response.statusText };
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return { data: answer.data ?? [], problems: answer.problems ?? [] };
}
