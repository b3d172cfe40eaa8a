// What the operator can do, and the notice that says how it went.

import { api, explain } from "./connection.js";
import { byId, write } from "./dom.js";

const NOTICE_MS = 8000;

let isOver = () => true;
let awaitedStop = null;
let acting = false;

function soon() {
  const from = Date.now();
  return () => Date.now() - from > NOTICE_MS;
}

// Lasting trouble is on a robot's card, so a notice goes after a while. `until` is given each view.
function notify({ ok, summary }, until = soon()) {
  isOver = until;
  write(byId("notice"), summary);
  Object.assign(byId("notice"), { className: ok ? "" : "bad", hidden: false });
}

const inDanger = (robots) => robots.some(({ conditions }) => conditions[0].tone === "danger");
const allHalted = ({ robots }) => robots.every(({ status }) => !status || status.halted) && !inDanger(robots);

// A later stop that works, from whichever page, ends the news of one that failed.
function notifyOfStop({ stop: said }) {
  const timeIsUp = soon();
  notify(said, (view) => timeIsUp() || (view.stop.number > said.number && view.stop.ok));
}

export function updateNotice(view) {
  if (awaitedStop !== null && view.stop.number >= awaitedStop) {
    awaitedStop = null;
    notifyOfStop(view);
  } else if (isOver(view)) {
    byId("notice").hidden = true;
  }
}

export async function stop() {
  notify({ ok: false, summary: "Stopping. No halt has been read back yet." }, () => false);
  try {
    // A slow network may still deliver it, so it is not given up early.
    awaitedStop = (await (await api("stop", { body: {}, priority: "high", limitMs: 30000 })).json()).number;
  } catch (error) {
    const summary = `THE STOP WAS NOT CONFIRMED. If a robot moves, cut its power. ${explain(error)}`;
    notify({ ok: false, summary }, allHalted);
  }
}

export const isActing = () => acting;

// One action at a time, which keeps connections free for Stop. A success shows on the page, and needs no notice.
export async function act(name, requests) {
  if (acting) return;
  acting = true;
  byId("notice").hidden = true;
  for (const { path, body } of requests) {
    const said = await api(path, { body })
      .then((response) => response.json())
      .catch((error) => ({ ok: false, summary: explain(error) }));
    if (!said.ok) notify({ ok: false, summary: `${name}: ${said.summary}` });
  }
  acting = false;
}

// A real robot whose server has gone is in danger only if it was last seen moving, or not seen to stop.
export function noteExit({ name, status, conditions }) {
  const exited = `The server of ${name} exited at ${new Date().toLocaleTimeString()}`;
  const unsafe = status.hardware && (status.moving || conditions[0].tone === "danger");
  let wasHalted = false;
  function servedOrResumed({ robots }) {
    const halted = robots.some(({ stored }) => stored === status.identity);
    wasHalted ||= halted;
    return (wasHalted && !halted) || robots.some((robot) => robot.status?.identity === status.identity && robot.status.in_use);
  }
  if (unsafe) notify({ ok: false, summary: `${exited}, and the robot was not seen to be still.` }, servedOrResumed);
  else if (byId("notice").hidden) notify({ ok: true, summary: `${exited}.` });
}
