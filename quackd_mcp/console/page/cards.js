// The cards that ask something of the operator. They are shown for every robot, and each names its own.

import { act, isActing } from "./actions.js";
import { byId, fill, fromTemplate, guard, keep, make, write } from "./dom.js";

const HEADINGS = { assess_task: "May it move?", ask_person: "A question" };
const NEEDS_ATTENTION = ["danger", "fault", "halted", "warning"];

// The robots as last heard, by id. It is empty while the console cannot be reached, which disables every button.
let current = new Map();

function questionCard({ robot, asked }) {
  const [card, part] = fromTemplate("question");
  const [input, approve, deny] = ["input", ".approve", ".deny"].map(part);
  const wantsText = asked.tool === "ask_person";
  part(".words").append(...asked.words.map((words) => make("p", words)));
  write(part("pre"), asked.arguments);
  input.hidden = !wantsText;
  if (wantsText) [deny.textContent, approve.textContent] = ["Decline", "Send"];

  const usable = () => (current.get(robot.id)?.silent === false && !isActing() ? asked.id : null);
  const answer = (given) => act(robot.name, [{ path: `${robot.id}/answer`, body: { id: asked.id, ...given } }]);
  guard(deny, usable, () => answer({ yes: false }));
  guard(approve, usable, () => (!wantsText ? answer({ yes: true }) : input.value.trim() ? answer({ text: input.value }) : input.focus()));
  input.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && input.value.trim() && answer({ text: input.value }));
  return card;
}

function updateQuestion(card, { robot, asked }) {
  const heading = Object.hasOwn(HEADINGS, asked.tool) ? HEADINGS[asked.tool] : asked.tool;
  fill(card.querySelector(".asks"), [make("b", `${robot.name}: ${heading}`), make("div.quiet", `from ${asked.client}`)]);
  write(card.querySelector(".expiry"), `${asked.expires_in_s} s left`);
}

function attentionCard({ id }) {
  const resume = make("button.resume");
  const requests = () => current.get(id)?.resume;
  guard(resume, () => (requests()?.length && !isActing() ? requests() : null), () => act(current.get(id).name, requests()));
  return make("section", make("div"), resume);
}

function updateAttention(card, { name, listed, resume }) {
  const [lines, button] = card.children;
  card.className = `attention ${listed[0].tone}`;
  fill(lines, listed.map(({ tone, title, detail }) => make(`p.${tone}`, make("b", `${name}: ${title}`), detail)));
  button.hidden = !resume.length;
  write(button, `Resume ${name}`);
}

export function showCards(robots, reachable) {
  current = new Map(reachable ? robots.map((robot) => [robot.id, robot]) : []);
  const questions = robots.flatMap((robot) => robot.questions.map((asked) => ({ id: asked.id, robot, asked })));
  keep(byId("questions"), questions, questionCard, updateQuestion);

  const needsAttention = (robot, { tone }) => NEEDS_ATTENTION.includes(tone) && !(robot.covered && tone === "halted");
  const troubled = robots.map((robot) => ({ ...robot, listed: robot.conditions.filter((each) => needsAttention(robot, each)) }));
  keep(byId("attention"), troubled.filter(({ listed }) => listed.length), attentionCard, updateAttention);
}
