// The form that is being edited, its undo history, and its draft on the server.
import { requestJson } from "./requests.js";

// Consecutive edits of one input within this interval are one undo step.
const UNDO_MERGE_INTERVAL_MS = 1000;
// Limits the rate of draft writes while a slider moves.
const DRAFT_INTERVAL_MS = 200;
// Browsers reject a larger body in a request that outlives the page.
const MAX_KEEPALIVE_BYTES = 60_000;

export class Session {
  #undoStack = [];
  #redoStack = [];
  #snapshot;
  #lastEdit = {};
  #storedBody;
  #isStoring = false;

  /** `onDraftResponse` receives the server's response to each draft. */
  constructor(form, layout, onDraftResponse) {
    Object.assign(this, { form, layout, onDraftResponse });
    this.#snapshot = this.#createSnapshot();
    this.#storedBody = JSON.stringify(form);
  }

  get canUndo() {
    return this.#undoStack.length > 0;
  }

  get canRedo() {
    return this.#redoStack.length > 0;
  }

  get isDraftStored() {
    return this.#storedBody === JSON.stringify(this.form);
  }

  get hasEdits() {
    return JSON.stringify(this.form) !== JSON.stringify(this.layout.form);
  }

  /** The JSON of the form without the fields that do not affect a result. */
  get resultBody() {
    return JSON.stringify({ ...this.form, file_revision: "", new_view: "", new_limit: "" });
  }

  #createSnapshot() {
    return { form: structuredClone(this.form), layout: this.layout };
  }

  /** Records a change of `form`. `input` is the text input or slider that made it, if any. */
  recordEdit(input) {
    const time = performance.now();
    const isMerged =
      input && input === this.#lastEdit.input && time - this.#lastEdit.time < UNDO_MERGE_INTERVAL_MS;
    if (!isMerged) this.#undoStack.push(this.#snapshot);
    this.#redoStack = [];
    this.#lastEdit = { input, time };
    this.#snapshot = this.#createSnapshot();
  }

  /** Replaces the form as one undo step. */
  replaceForm(form, layout = this.layout) {
    Object.assign(this, { form: structuredClone(form), layout });
    this.recordEdit(null);
  }

  /** Continues from the saved file. Undo still returns to the earlier forms. */
  adoptSavedLayout(layout) {
    for (const { form } of [...this.#undoStack, ...this.#redoStack]) {
      if (form.file_revision === this.form.file_revision) form.file_revision = layout.form.revision;
    }
    this.#restoreSnapshot({ form: layout.form, layout });
  }

  undoEdit() {
    if (!this.canUndo) return;
    this.#redoStack.push(this.#snapshot);
    this.#restoreSnapshot(this.#undoStack.pop());
  }

  redoEdit() {
    if (!this.canRedo) return;
    this.#undoStack.push(this.#snapshot);
    this.#restoreSnapshot(this.#redoStack.pop());
  }

  #restoreSnapshot({ form, layout }) {
    Object.assign(this, { form: structuredClone(form), layout });
    this.#snapshot = this.#createSnapshot();
    this.#lastEdit = {};
  }

  /** Posts the latest form as the draft, with one request in flight. */
  async storeDraft() {
    if (this.#isStoring || this.isDraftStored) return;
    this.#isStoring = true;
    const body = JSON.stringify(this.form);
    const response = await requestJson("draft", body);
    if (!response.errors) this.#storedBody = body;
    this.onDraftResponse(response);
    await new Promise((resolve) => setTimeout(resolve, DRAFT_INTERVAL_MS));
    this.#isStoring = false;
    if (!response.errors) this.storeDraft();
  }

  /** Posts the draft while the page unloads. Returns false if the form is too large for that. */
  flushDraft() {
    if (this.isDraftStored) return true;
    const body = JSON.stringify(this.form);
    if (new Blob([body]).size > MAX_KEEPALIVE_BYTES) return false;
    requestJson("draft", body, { keepalive: true });
    return true;
  }
}
