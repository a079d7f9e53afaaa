// The token lasts as long as the tab. A new tab asks the open ones for theirs.

const KEY = "token";
const PATIENCE_MS = 200;
const tabs = new BroadcastChannel(KEY);

export const token = () => sessionStorage.getItem(KEY) ?? "";

/** @param {string} secret */
export const setToken = (secret) => sessionStorage.setItem(KEY, secret);

tabs.addEventListener("message", ({ data }) => {
  if (data.wanted && token()) tabs.postMessage({ secret: token() });
  if (data.signedOut && data.signedOut === token()) {
    setToken("");
    location.reload();
  }
});

/** Takes the token out of a link from `vmd console`, so that it is not bookmarked or copied. */
export function takeFromLink() {
  const secret = location.hash.match(/^#token=(.*)/)?.[1];
  if (secret === undefined) return false;
  setToken(secret);
  history.replaceState(null, "", "#/");
  return true;
}

export async function borrow() {
  const done = new AbortController();
  await new Promise((resolve) => {
    tabs.addEventListener("message", ({ data }) => data.secret && resolve(setToken(data.secret)), done);
    tabs.postMessage({ wanted: true });
    setTimeout(resolve, PATIENCE_MS);
  });
  done.abort();
}

export function signOut() {
  tabs.postMessage({ signedOut: token() });
  setToken("");
  location.reload();
}
