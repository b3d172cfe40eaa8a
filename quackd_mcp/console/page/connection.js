// Requests to the console, and whether it can be reached.

const REQUEST_MS = 8000;
// Both leave room for a round trip of a second and a half.
const OLD_MS = 2500;
const LOST_MS = 4000;
const LONGEST_TICK_MS = 1000;

export class Refusal extends Error {}
export const explain = (error) => (error instanceof Refusal ? error.message : "The console does not answer.");

// Newest first. An older one is dropped only once a newer one has worked, so that an old link costs nothing.
let secrets = JSON.parse(sessionStorage.getItem("secrets") ?? "[]");

function setSecrets(kept) {
  secrets = kept;
  sessionStorage.setItem("secrets", JSON.stringify(kept));
}

// The secret leaves the address bar at once, and lasts as long as the tab.
export function takeSecret() {
  if (location.hash) setSecrets([...new Set([location.hash.slice(1), ...secrets])]);
  history.replaceState(null, "", location.pathname);
}

class WrongLink extends Refusal {}

export async function api(path, { body, limitMs = REQUEST_MS, ...options } = {}) {
  for (const secret of secrets) {
    const response = await fetch(`api/${path}`, {
      ...options,
      ...(body && { method: "POST", body: JSON.stringify(body) }),
      headers: { Authorization: `Bearer ${secret}` },
      signal: AbortSignal.timeout(limitMs),
    });
    if (response.status === 401) {
      if (secrets.length > 1) setSecrets(secrets.filter((other) => other !== secret));
      continue;
    }
    if (secrets.length > 1 && secrets[0] === secret) setSecrets([secret]);
    if (!response.ok) throw new Refusal(await response.text());
    return response;
  }
  throw new WrongLink("Open the link that `quackd console` printed when it last started.");
}

let answeredAt = -Infinity;
let failure = null;
let asking = false;
let silenceMs = 0;
let tickedAt = Date.now();

// The newest view, or null if there is none.
export async function fetchView() {
  asking = true;
  try {
    const view = await (await api("view")).json();
    [answeredAt, failure, silenceMs] = [Date.now(), null, 0];
    return view;
  } catch (error) {
    failure = error;
    return null;
  } finally {
    asking = false;
  }
}

// Why the page may not be showing the truth, or null. Call it often: silence is counted here, in short steps and only
// while a request is unanswered, so that a sleeping phone or a background tab raises no alarm.
export function connectionTrouble() {
  const now = Date.now();
  if (asking || failure) silenceMs += Math.min(now - tickedAt, LONGEST_TICK_MS);
  tickedAt = now;
  const useless = "This page cannot stop a robot.";
  if (failure instanceof WrongLink) return { tone: "locked", title: "Wrong or old link", detail: `${useless} ${failure.message}` };
  if (silenceMs > LOST_MS) return { tone: "danger", title: "Connection lost", detail: `${useless} ${explain(failure)}` };
  const old = now - answeredAt > OLD_MS && (!document.hidden || answeredAt === -Infinity);
  return failure || old ? { tone: "unknown", title: "Connecting", detail: "Waiting for the console to answer." } : null;
}
