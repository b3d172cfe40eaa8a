import { act, isActing, noteExit, stop, updateNotice } from "./actions.js";
import { showCards } from "./cards.js";
import { api, connectionTrouble, fetchView, takeSecret } from "./connection.js";
import { byId, fill, guard, keep, make, write } from "./dom.js";
import { showControl, showJournal, showReadings } from "./panels.js";
import { captionPictures, hidePictures, refreshPicture } from "./pictures.js";
import { refreshRoutines, showProgram } from "./programs.js";

const NO_SERVER = { tone: "unused", title: "No server is running", detail: "This page will show one as soon as it starts." };
const CLAIMS_THE_PANELS = ["danger", "fault", "moving", "waiting"];

let view = { robots: [], troubles: [] }; // The console sends the robots worst first.
let shown; // The robot whose panels are on the page.
let chosen; // The id of the one that the operator picked.
let trouble = null; // Why the console itself cannot be believed.

const worst = (robot) => robot.conditions[0];
const live = () => !trouble && shown && !shown.silent;

function headline() {
  const [first, ...others] = view.robots.filter((robot) => !robot.covered);
  const calm = !first || ["ready", "unused"].includes(worst(first).tone);
  if (trouble) return trouble;
  if (calm && view.troubles.length) return { tone: "warning", title: "Warning", detail: view.troubles[0] };
  if (!first) return NO_SERVER;
  const alike = others.filter((robot) => worst(robot).title === worst(first).title);
  const shared = alike.every((robot) => worst(robot).detail === worst(first).detail);
  const names = [first, ...alike].map((robot) => robot.name).join(", ");
  return { ...worst(first), names, detail: shared ? worst(first).detail : "" };
}

function robotToShow() {
  const served = view.robots.filter((robot) => robot.status);
  return (
    served.find(({ id }) => id === chosen) ??
    served.find((robot) => robot.status.in_use && CLAIMS_THE_PANELS.includes(worst(robot).tone)) ??
    served.find(({ id, status }) => id === shown?.id && status.in_use) ??
    served.find(({ status }) => status.in_use) ??
    served[0]
  );
}

function tab({ id }) {
  const button = make("button", make("span"), make("span"));
  button.addEventListener("click", () => (chosen = id));
  return button;
}

function showTabs() {
  const served = view.robots.filter((robot) => robot.status);
  byId("robots").hidden = served.length < 2;
  keep(byId("robots"), served, tab, (button, robot) => {
    write(button.firstChild, `${robot.name}: `);
    write(button.lastChild, worst(robot).title);
    button.className = worst(robot).tone;
    button.setAttribute("aria-current", robot.id === shown.id);
  });
}

// A halted robot's budget is refilled by its Resume.
function refill() {
  const { id, status } = shown;
  return status.operator_budget && !status.halted ? [{ path: `${id}/resume`, body: { stops: status.stops, halted: null } }] : null;
}

function draw() {
  trouble = connectionTrouble();
  const next = robotToShow();
  if (next?.id !== shown?.id) {
    hidePictures();
    byId("journal").replaceChildren();
  }
  shown = next;

  const { tone, title, names, detail } = headline();
  document.querySelector("header").className = tone;
  document.title = [title, names, "quackd"].filter(Boolean).join(" · ");
  write(byId("headline"), title);
  fill(byId("detail"), [make("b", names ?? ""), make("span", detail)]);
  const flags = { unreachable: trouble, "no-robot": !shown, silent: shown?.silent, faulty: shown?.fault };
  for (const [name, on] of Object.entries(flags)) document.body.classList.toggle(name, Boolean(on));

  showTabs();
  showCards(view.robots, !trouble);
  fill(byId("troubles"), view.troubles.map((text) => make("section.attention.warning", text)));
  if (!shown) return;
  showProgram(shown);
  showControl(shown);
  showReadings(shown);
  captionPictures(shown);
  byId("refill").hidden = !refill();
  write(byId("refill"), `Refill the budget of ${shown.name}`);
}

async function refresh() {
  const fresh = await fetchView();
  if (fresh) {
    updateNotice(fresh);
    view.robots.filter(({ id, status }) => status?.in_use && !fresh.robots.some((robot) => robot.id === id)).forEach(noteExit);
    view = fresh;
  }
  draw();
}

async function refreshJournal(id, stillShown) {
  const text = await api(`${id}/journal`).then((response) => response.text()).catch(() => "");
  if (text && stillShown()) showJournal(id, JSON.parse(text));
}

// Each loop has one request out at a time.
async function repeat(pauseMs, work) {
  for (;;) {
    await work().catch(console.error);
    await new Promise((resume) => setTimeout(resume, pauseMs));
  }
}

function repeatForShown(pauseMs, work) {
  repeat(pauseMs, async () => {
    const id = shown?.id;
    if (live() && !document.hidden) await work(id, () => id === shown?.id);
  });
}

takeSecret();
addEventListener("hashchange", takeSecret);

// On the press, because a finger that slips makes no click.
byId("stop").addEventListener("pointerdown", stop);
byId("stop").addEventListener("click", (event) => event.detail === 0 && stop());
for (const type of ["keydown", "keyup"]) {
  addEventListener(type, (event) => {
    const typing = event.target instanceof HTMLInputElement;
    if (event.key !== "Escape" && (event.key !== " " || typing)) return;
    // Space would otherwise press whichever button has the focus.
    event.preventDefault();
    if (type === "keydown" && !event.repeat) stop();
  }, { capture: true });
}
byId("notice").addEventListener("click", (event) => (event.target.hidden = true));
guard(byId("refill"), () => (live() && !isActing() ? refill() : null), () => act(shown.name, refill()));

setInterval(draw, 250);
document.addEventListener("visibilitychange", draw);
repeat(100, refresh);
repeat(300, async () => !trouble && refreshRoutines(view.routines_stamp));
repeatForShown(250, refreshJournal);
repeatForShown(100, (...robot) => refreshPicture("drawing", ...robot));
repeatForShown(150, (...robot) => shown.status.camera && refreshPicture("camera", ...robot));
