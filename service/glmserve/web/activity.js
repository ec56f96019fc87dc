// One line of work. Starting anew ends what ran before, so an old reply can never replace a newer one.

import { Problem } from "./api.js";
import { element } from "./dom.js";

const QUIET_MILLISECONDS = 400;

export class Activity {
  #controller = new AbortController();
  #clearError = () => {};

  /** Progress shows in `place`. So does an error, unless a control in `form` has its field as `data-field`. */
  constructor(place, form = place) {
    Object.assign(this, { place, form });
  }

  stop() {
    this.#controller.abort();
    this.#clearError();
    this.place.replaceChildren();
  }

  async run(label, work) {
    this.stop();
    const { signal } = (this.#controller = new AbortController());
    const [bar, text] = [element("progress", { ariaLabel: label }), element("small", {}, `${label}…`)];
    const cancel = element(
      "button",
      { type: "button", className: "link", onclick: () => this.stop() },
      "Cancel",
    );
    const timer = setTimeout(
      () => signal.aborted || this.place.replaceChildren(bar, text, cancel),
      QUIET_MILLISECONDS,
    );
    const report = ({ stage, done, total }) => {
      const count = total ? `${done.toLocaleString("en")} of ${total.toLocaleString("en")}` : done || "";
      text.textContent = `${label}: ${count} ${stage}`;
      if (total) bar.value = done / total;
      else bar.removeAttribute("value");
    };
    try {
      await work({ signal, report });
      if (!signal.aborted) this.place.replaceChildren();
    } catch (error) {
      if (signal.aborted) return;
      this.#show(error);
      if (!(error instanceof Problem)) throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  #show({ message, field }) {
    const note = element("p", { className: "error", role: "alert", id: `${this.place.id}-error` }, message);
    const [control] = [...this.form.querySelectorAll("[data-field]:enabled")]
      .filter((each) => `${field}.`.startsWith(`${each.dataset.field}.`))
      .sort((one, other) => other.dataset.field.length - one.dataset.field.length);
    this.place.replaceChildren();
    if (control) control.closest("label").after(note);
    else this.place.append(note);
    control?.setAttribute("aria-invalid", "true");
    control?.setAttribute("aria-describedby", note.id);
    note.closest("details")?.setAttribute("open", "");
    note.scrollIntoView({ block: "nearest" });
    this.#clearError = () => {
      note.remove();
      control?.removeAttribute("aria-invalid");
      control?.removeAttribute("aria-describedby");
    };
  }
}
