// The drawing and the camera. A picture that may not show the robot as it is now is grey, and says so.

import { Refusal, api } from "./connection.js";
import { byId, write } from "./dom.js";

const TITLES = { drawing: "Drawing", camera: "Camera" };
const complaints = {};

export function hidePictures() {
  for (const name of Object.keys(TITLES)) byId(name).hidden = true;
}

export function captionPictures({ name: robot, silent, fault }) {
  for (const [name, title] of Object.entries(TITLES)) {
    // A camera still sees a robot that cannot be read, but a drawing is made from the readings.
    const complaint = silent || (fault && name === "drawing") ? "not live" : complaints[name];
    byId(name).className = complaint ? "old" : "";
    write(byId(name).lastChild, `${title} of ${robot}${complaint ? `: ${complaint}` : ""}`);
  }
}

export async function refreshPicture(name, id, stillShown) {
  let picture, complaint;
  try {
    const response = await api(`${id}/${name}`);
    const blob = await response.blob();
    if (!blob.size) return;
    picture = await createImageBitmap(blob);
    complaint = response.headers.has("x-stale") && "not live";
  } catch (error) {
    complaint = error instanceof Refusal ? error.message : "not live";
  }
  if (stillShown()) {
    const canvas = byId(name).firstChild;
    if (picture) Object.assign(canvas, { width: picture.width, height: picture.height }).getContext("2d").drawImage(picture, 0, 0);
    complaints[name] = complaint;
    byId(name).hidden = false;
  }
  picture?.close();
}
