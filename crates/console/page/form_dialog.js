// A dialog whose form makes one request. It stays open, with the reason, if the broker refuses.

import { button, el } from "./dom.js";
import { sentence } from "./http.js";
import { paint } from "./paint.js";

/**
 * @typedef {object} Form
 * @property {string} heading
 * @property {string} effect Says what the request does.
 * @property {HTMLElement[]} fields
 * @property {string} verb The label of the button that makes the request.
 * @property {() => Promise<string>} [preview] If this is given, the request is made only after the
 *   user has seen the sentence that it returns.
 * @property {() => Promise<void>} submit
 */

/** @param {Form} form */
export function openForm({ heading, effect, fields, verb, preview, submit }) {
  const [previewed, trouble] = [el("p", { role: "status" }), el("p", { role: "alert" })];
  const confirm = el("button", { class: "primary" });
  const cancel = button("Cancel", () => dialog.close());
  const buttons = el("div", { class: "buttons" }, cancel, confirm);
  const form = el("form", { class: "stacked" }, ...fields, previewed, trouble, buttons);
  const about = [el("h2", {}, heading), el("p", { class: "faint" }, effect)];
  const dialog = el("dialog", { "aria-label": heading }, ...about, form);
  let [isPreviewed, isBusy, edition] = [false, false, 0];

  /** @param {string} text An empty text withdraws the preview. */
  function showPreview(text) {
    isPreviewed = !!text;
    paint(previewed, text);
    paint(confirm, preview && !text ? "Preview" : verb);
  }

  form.oninput = () => {
    edition++;
    showPreview("");
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    paint(trouble);
    try {
      if (preview && !isPreviewed) {
        const asked = edition;
        const text = await preview();
        if (asked === edition) showPreview(text);
      } else {
        paint(confirm, "Waiting…");
        await submit();
        dialog.close();
      }
    } catch (failure) {
      showPreview("");
      paint(trouble, sentence(failure));
      // The user may have closed the dialog meanwhile, and must still learn of the failure.
      if (!dialog.open) open();
    }
    isBusy = false;
  };
  dialog.onclose = () => dialog.remove();

  function open() {
    document.querySelector("main")?.append(dialog);
    dialog.showModal();
  }
  showPreview("");
  open();
}
