// A chat page around the official app bridge. The test supplies `callServer`, which reaches the real MCP server.
import {
  AppBridge,
  PostMessageTransport,
  getToolUiResourceUri,
  isToolVisibilityAppOnly,
  isToolVisibilityModelOnly,
} from "@modelcontextprotocol/ext-apps/app-bridge";

// What the specification has a host apply to a page that declares no policy.
const POLICY =
  "default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; connect-src 'none'";

// The bridge logs each message, and the test fails on anything that is logged.
console.debug = () => {};

window.bridges = [];
window.modelsTools = (tools) => tools.filter((tool) => !isToolVisibilityAppOnly(tool)).map((tool) => tool.name);
window.pageOf = getToolUiResourceUri;

window.mount = async ({ html, tools, theme }) => {
  const frame = document.body.appendChild(document.createElement("iframe"));
  frame.sandbox = "allow-scripts";
  frame.style = "display: block; width: 100%; box-sizing: border-box; border: 0";
  document.documentElement.style.colorScheme = theme;
  const bridge = new AppBridge(null, { name: "test", version: "1" }, { serverTools: {} }, { hostContext: { theme } });
  bridge.oncalltool = (params) => {
    const tool = tools.find(({ name }) => name === params.name);
    if (!tool || isToolVisibilityModelOnly(tool)) throw new Error(`an app may not call ${params.name}`);
    return window.callServer(params);
  };
  bridge.onsizechange = ({ height }) => (frame.style.height = `${height}px`);
  const initialized = new Promise((resolve) => (bridge.oninitialized = resolve));
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = html.replace("<head>", `<head><meta http-equiv="Content-Security-Policy" content="${POLICY}">`);
  await initialized;
  bridges.push(bridge);
};
