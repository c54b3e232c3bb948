// The JSON API, and the token that opens it.

export class Refusal extends Error {
  constructor(status, { error, help, has_password }) {
    super(error);
    Object.assign(this, { status, help, hasPassword: has_password });
  }
}

async function request(method, path, options = {}, token = localStorage.token) {
  const given = Object.entries(options).filter(([, value]) => value !== undefined && value !== false);
  const query = new URLSearchParams(given.map(([name, value]) => [name, value === true ? "" : value]));
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`api/${path}?${query}`, { method, headers }).catch(() => {
    throw new Refusal(0, { error: "oncommit does not answer", help: "see that `oncommit run` is still going" });
  });
  if (response.ok) return response;
  throw new Refusal(response.status, await response.json().catch(() => ({ error: response.statusText })));
}

export const get = async (path, options) => (await request("GET", path, options)).json();
export const post = async (path, options) => (await request("POST", path, options)).json();
export const download = async (path) => (await request("GET", path)).blob();

// For rows, whose numbers would lose digits as floats.
export async function getExact(path, options) {
  const keep = (key, value, context) => (typeof value === "number" && context ? JSON.rawJSON(context.source) : value);
  return JSON.parse(await (await request("GET", path, options)).text(), keep);
}

export async function signIn(password) {
  const { token } = await (await request("POST", "session", {}, encodeURIComponent(password))).json();
  localStorage.token = token;
}

export async function signOut() {
  await request("DELETE", "session").catch(() => {});
  delete localStorage.token;
}
