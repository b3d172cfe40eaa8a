// The page talks to its host in JSON-RPC over postMessage, as the MCP Apps specification of 2026-01-26 describes.
// Whatever comes from the server is set as text, because a model may have written part of it.

const PAUSE_MS = { drawing: { moving: 100, still: 400 }, camera: { moving: 400, still: 1500 } };
const SLOW_MS = 2500;
const OLD_FRAME_S = 2;
const CUT_POWER = "If the robot moves, run `quackd stop` or cut its power.";

const $ = (id) => document.getElementById(id);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const view = { openedMs: Date.now(), inSight: true, folded: false, closed: false, moving: false, camera: false };
const pending = new Map();
let lastId = 0;

function send(message) {
  parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
}

function request(method, params) {
  return new Promise((resolve, reject) => {
    pending.set(++lastId, { resolve, reject });
    send({ id: lastId, method, params });
  });
}

addEventListener("message", ({ source, data }) => {
  if (source !== parent || data?.jsonrpc !== "2.0") return;
  if (!data.method) {
    const waiting = pending.get(data.id);
    pending.delete(data.id);
    if (data.error) waiting?.reject(new Error(data.error.message));
    else waiting?.resolve(data.result);
  } else if (data.method === "ui/notifications/host-context-changed") {
    takeTheme(data.params);
  } else if (data.method === "ping" || data.method === "ui/resource-teardown") {
    view.closed ||= data.method !== "ping";
    send({ id: data.id, result: {} });
  } else if (data.id !== undefined) {
    send({ id: data.id, error: { code: -32601, message: "Method not found" } });
  }
});

function takeTheme(context) {
  if (context?.theme) document.documentElement.style.colorScheme = context.theme;
}

// A host may queue this call behind the model's, so `onSlow` lets the page say that it is still waiting.
async function call(name, args, onSlow) {
  const timer = setTimeout(onSlow, SLOW_MS);
  try {
    const result = await request("tools/call", { name, arguments: args });
    if (result.isError) throw new Error(result.content[0].text);
    return result.structuredContent;
  } finally {
    clearTimeout(timer);
  }
}

function announce(tone, headline, advice = "") {
  document.body.className = tone;
  $("headline").textContent = headline;
  $("advice").textContent = advice;
  $("show").hidden = !view.folded;
}

function showState({ text, state, robot, hardware, dry_run: dryRun, waiting, camera }) {
  Object.assign(view, { moving: Boolean(state.moving), camera });
  $("robot").textContent = `${robot}, ${hardware ? "a real robot" : "simulated"}${dryRun ? ", dry run" : ""}`;
  $("reading").textContent = text;
  const warnings = state.warnings.join("\n");
  if (state.halted) {
    const restart = hardware ? "" : " Restarting this app also clears a simulator's halt.";
    announce("halted", "Halted", `By ${state.halted}. To go on, run \`quackd resume\` or use the console.${restart}`);
  } else if (state.fault) announce("lost", "Fault");
  else if (state.moving) announce("moving", `Moving: ${state.moving}`, warnings);
  else if (waiting) announce("waiting", "Waiting for you", "Answer in `quackd console`, or with `quackd approve`.");
  else announce("ready", "Ready", warnings);
  if (view.wasHalted && !state.halted) $("stopped").textContent = "";
  view.wasHalted = Boolean(state.halted);
}

function showPicture(figure, { jpeg, digest, age_s: age, trouble }) {
  const title = figure.id === "camera" ? "Camera" : "Drawing";
  const why = trouble ?? (age > OLD_FRAME_S && `${Math.round(age)} s old`);
  if (jpeg) figure.firstChild.src = `data:image/jpeg;base64,${jpeg}`;
  figure.dataset.digest = digest ?? "";
  figure.hidden = !(digest || trouble);
  figure.classList.toggle("old", Boolean(why));
  figure.lastChild.textContent = why ? `${title}: ${why}` : title;
}

// The drawing's loop also carries the state. The camera has a loop of its own, so that a slow one delays nothing else.
async function follow(figure) {
  const camera = figure.id === "camera";
  const lost = (why) => {
    if (camera) showPicture(figure, { trouble: why });
    else announce("lost", "No answer", `This picture is not live: ${why}\n${CUT_POWER}`);
  };
  while (!view.closed) {
    const due = view.inSight && !document.hidden && !view.folded && (view.camera || !camera);
    if (due) {
      try {
        const args = { camera, shown: figure.dataset.digest ?? "", opened_ms: view.openedMs };
        const seen = await call("view_watch", args, () => lost("no reply has come yet."));
        if (seen.newest_ms) {
          view.newestMs = seen.newest_ms;
          view.folded ||= args.opened_ms === view.openedMs;
          if (view.folded) announce("folded", "Earlier view");
          continue;
        }
        if (!camera && !view.folded) showState(seen);
        showPicture(figure, seen.picture);
      } catch (error) {
        lost(error.message);
        await pause(SLOW_MS);
      }
    }
    await pause(PAUSE_MS[due ? figure.id : "drawing"][view.moving ? "moving" : "still"]);
  }
}

$("stop").addEventListener("click", async () => {
  const say = (text) => ($("stopped").textContent = text);
  say("Stopping…");
  try {
    say(`Stopped: ${(await call("view_halt", {}, () => say(`THE STOP IS NOT CONFIRMED YET. ${CUT_POWER}`))).text}`);
  } catch (error) {
    say(`THE STOP WAS NOT CONFIRMED: ${error.message}\n${CUT_POWER}`);
  }
});

$("show").addEventListener("click", () => Object.assign(view, { openedMs: view.newestMs + 1, folded: false }));

const { hostContext } = await request("ui/initialize", {
  protocolVersion: "2026-01-26",
  appInfo: { name: "quackd", version: "1" },
  appCapabilities: {},
});
takeTheme(hostContext);
send({ method: "ui/notifications/initialized", params: {} });
new ResizeObserver(() => {
  send({ method: "ui/notifications/size-changed", params: { height: Math.ceil(document.body.offsetHeight) } });
}).observe(document.body);
new IntersectionObserver((changes) => (view.inSight = changes.at(-1).isIntersecting)).observe(document.body);
follow($("drawing"));
follow($("camera"));
