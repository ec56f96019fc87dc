// The API key: asked for when the service refuses a request, and kept for this tab alone.

import { byId } from "./dom.js";

const NAME = "glmserve-key";
let asking = null;

export const currentKey = () => sessionStorage.getItem(NAME);

/** Resolves to whether there is a key to try in place of the one that was `refused`. */
export function askForKey(refused) {
  if (currentKey() !== refused) return true;
  asking ??= new Promise((resolve) => {
    const dialog = byId("key-dialog");
    let given = false;
    byId("key").value = "";
    byId("key-refused").hidden = refused === null;
    dialog.onsubmit = () => {
      sessionStorage.setItem(NAME, byId("key").value.trim());
      given = true;
    };
    dialog.onclose = () => {
      asking = null;
      resolve(given);
    };
    dialog.showModal();
  });
  return asking;
}
