// Code that a model wrote: the program that is running, and the saved routines.

import { act, isActing } from "./actions.js";
import { api, explain } from "./connection.js";
import { byId, fromTemplate, guard, keep, make, write } from "./dom.js";

const numbered = (code) => code.trimEnd().split(/\r?\n/).map((line) => make("li", line));

let shownCode;

export function showProgram({ name, status: { program } }) {
  byId("program").hidden = !program;
  if (!program) return;
  const list = byId("program").querySelector("ol");
  if (program.code !== shownCode) list.replaceChildren(...numbered((shownCode = program.code)));
  write(byId("program-robot"), `Program on ${name}`);
  write(byId("program-line"), program.running ? `line ${program.line} is running` : `last at line ${program.line}`);
  list.classList.toggle("running", program.running);
  const [before, now] = [list.querySelector("[aria-current]"), list.children[program.line - 1]];
  if (before === now) return;
  before?.removeAttribute("aria-current");
  now?.setAttribute("aria-current", "step");
  // Only the list scrolls, so that nothing moves under the operator's finger.
  if (now) list.scrollTop = now.offsetTop - list.clientHeight / 2;
}

// A card is kept by its routine's digest. So a routine that changes gets a new, closed card, which must be read again.
function routineCard({ digest, signature, robot, description, code }) {
  const [card, part] = fromTemplate("routine");
  write(part("b"), signature);
  write(part("p"), `For ${robot}. ${description}`);
  card.addEventListener("toggle", () => part("ol").replaceChildren(...numbered(code)), { once: true });
  const approves = () => !card.classList.contains("approved");
  guard(part("button"), () => (card.open && !isActing() ? approves() : null), () =>
    act(signature, [{ path: "routines", body: { digest, approved: approves() } }]),
  );
  return card;
}

function updateRoutine(card, { approved }) {
  card.classList.toggle("approved", approved);
  const [tag, button] = [".tag", "button"].map((selector) => card.querySelector(selector));
  write(tag, approved ? "approved" : "not approved");
  tag.classList.toggle("good", approved);
  write(button, approved ? "Withdraw the approval" : "Approve this code");
  button.classList.toggle("approve", !approved);
}

let shownStamp;

// `stamp` changes whenever the routines do.
export async function refreshRoutines(stamp) {
  if (stamp === shownStamp) return;
  let routines = [];
  let trouble = "";
  try {
    routines = await (await api("routines")).json();
    shownStamp = stamp;
  } catch (error) {
    trouble = explain(error);
  }
  write(byId("routines-trouble"), trouble);
  byId("routines").hidden = !routines.length && !trouble;
  keep(byId("routine-list"), routines.map((routine) => ({ id: routine.digest, ...routine })), routineCard, updateRoutine);
}
