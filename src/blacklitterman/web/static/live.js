// Posts the form after each edit, renders the response, and runs the toolbar's actions.
import { buildFields, getElement, setFormValue, showErrors, showStatuses } from "./fields.js";
import { formatErrors, requestJson } from "./requests.js";
import { drawPendingPlots, markStale, renderPanel } from "./results.js";
import { Session } from "./session.js";

// Debounces text input, so that an incomplete entry is not reported as an error.
const TYPING_DELAY_MS = 350;
// Defers off-screen charts and collapsible panels until the edits pause.
const IDLE_DELAY_MS = 250;
// An edit lets a younger request for the weights finish, so that they update during a drag.
const MIN_CANCEL_AGE_MS = 500;
// The elapsed time of a slow request is shown in whole seconds.
const PROGRESS_INTERVAL_MS = 1000;
// A download reads its object URL asynchronously, so the URL must outlive the click.
const OBJECT_URL_LIFETIME_MS = 60_000;

const collapsiblePanels = [...document.querySelectorAll("[data-panel]")];
const pinPanel = document.querySelector("[data-panel=pin]");
const explanationPanels = ["causes", "reasons"].map(getElement);
// The elements that show a result. Each has the request body that it shows as `renderedBody`.
const resultElements = [
  ...["decision", "allocation", "fields"].map(getElement),
  ...explanationPanels,
  ...collapsiblePanels.map((panel) => panel.lastElementChild),
];
// The requests in flight that an edit cancels, by path.
const activeRequests = new Map();
let session, fileStem, fileRevision, editedField, pinnedBody, typingTimer, idleTimer;
// The request body of the latest form that was answered, and the errors in that answer.
let answeredBody, formErrors;
let draftError = "";
let isDisconnected = false;
let isLocked = false;

const getPanelPath = (panel) => `panel/${panel.dataset.panel}`;

function showText(id, text) {
  const element = getElement(id);
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !text;
}

function getState() {
  if (isDisconnected) return "error";
  if (answeredBody !== session.resultBody) return "busy";
  return formErrors.length ? "error" : "ready";
}

function describeSaveStatus() {
  if (draftError) return `No draft: ${draftError}`;
  if (!session.isDraftStored) return "Storing the draft…";
  return session.hasEdits ? "Draft stored" : "No unsaved edits";
}

/** Returns the age of the oldest request in flight, or nothing if it is under a second. */
function formatElapsedTime() {
  const ages = [...activeRequests.values()].map(({ time }) => performance.now() - time);
  const seconds = Math.floor(Math.max(0, ...ages) / 1000);
  return seconds ? ` ${seconds} s` : "";
}

/** Derives every stale mark, banner and button state from the current state. */
function renderStatus() {
  const [state, body] = [getState(), session.resultBody];
  document.body.dataset.state = state;
  const label = state === "error" ? "Out of date" : `Updating…${formatElapsedTime()}`;
  for (const element of resultElements) {
    markStale(element, element.renderedBody === body ? "" : label, state !== "error");
  }
  // Only the statuses under the fields are results, so the fields are not announced as stale.
  Object.assign(getElement("fields"), { ariaBusy: null, ariaDescription: null });
  const errors = state === "error" && !isDisconnected ? formErrors : [];
  const reasons = errors.map(({ message, fields }) =>
    fields.length ? "Correct each marked field." : message,
  );
  const suffix = getElement("decision").renderedBody ? " The results are out of date." : "";
  showText("notice", errors.length ? [...new Set(reasons)].join(" ") + suffix : "");
  showText("save-status", describeSaveStatus());
  getElement("conflict").hidden = fileRevision === session.form.file_revision;
  getElement("connection").hidden = !isDisconnected;
  // Without the server an edit could not be stored, so the fields accept none.
  getElement("fields").inert = isDisconnected || isLocked;
  const isEnabled = { undo: session.canUndo, redo: session.canRedo, pin: state === "ready" };
  for (const button of document.querySelectorAll(".actions button")) {
    const isDisabled = isDisconnected || isLocked || isEnabled[button.id] === false;
    // Unlike `disabled`, this keeps the keyboard focus on the button.
    button.ariaDisabled = String(isDisabled || Boolean(button.isRunning));
  }
}

/** Records what any response says about the connection and the file, and returns it. */
function observeResponse(response) {
  if (response.isDisconnected) {
    isDisconnected = true;
    getElement("connection").firstElementChild.textContent = formatErrors(response.errors);
  }
  fileRevision = response.fileRevision ?? fileRevision;
  return response;
}

const postJson = async (path, body) => observeResponse(await requestJson(path, body));

/** Posts a request that `cancelRequests` can abort. The server then stops at its next solve. */
async function postCancellable(path, body) {
  const controller = new AbortController();
  activeRequests.set(path, { controller, resultBody: session.resultBody, time: performance.now() });
  const response = await requestJson(path, body, { signal: controller.signal });
  activeRequests.delete(path);
  return observeResponse(response);
}

/** Aborts the requests of older forms and of collapsed panels. */
function cancelRequests() {
  const closedPaths = collapsiblePanels.filter(({ open }) => !open).map(getPanelPath);
  for (const [path, { controller, resultBody, time }] of activeRequests) {
    if (path === "result" && performance.now() - time < MIN_CANCEL_AGE_MS) continue;
    if (resultBody !== session.resultBody || closedPaths.includes(path)) controller.abort();
  }
}

function handleDraftResponse(response) {
  draftError = formatErrors(observeResponse(response).errors ?? []);
  renderStatus();
}

function handleEdit(field, input) {
  editedField = field;
  session.recordEdit(input);
  scheduleUpdate(input?.type === "text" ? TYPING_DELAY_MS : 0);
}

function scheduleUpdate(delayMs) {
  clearTimeout(typingTimer);
  clearTimeout(idleTimer);
  cancelRequests();
  if (delayMs) typingTimer = setTimeout(submitForm, delayMs);
  else submitForm();
  session.storeDraft();
  showText("action-error", "");
  renderStatus();
}

/** Rebuilds the fields after the session's form was replaced, and keeps the keyboard focus. */
function rebuildFields() {
  const getControls = () => [...getElement("fields").querySelectorAll("input, select, button")];
  const focusIndex = getControls().indexOf(document.activeElement);
  buildFields(session.form, session.layout, handleEdit);
  const controls = getControls();
  if (focusIndex >= 0) controls[Math.min(focusIndex, controls.length - 1)].focus();
  answeredBody = editedField = undefined;
  scheduleUpdate(0);
}

function replaceForm(form, layout) {
  session.replaceForm(form, layout);
  rebuildFields();
}

function applyRemedy(changes) {
  // While an edit is pending, the indices in `changes` may refer to other fields.
  if (getState() !== "error") return;
  const form = structuredClone(session.form);
  for (const [name, value] of Object.entries(changes)) setFormValue(form, name, value);
  replaceForm(form);
}

/** Keeps one request in flight and then posts the latest form, so that requests never queue. */
async function submitForm() {
  if (activeRequests.has("result")) return void setTimeout(cancelRequests, MIN_CANCEL_AGE_MS);
  const body = session.resultBody;
  if (body !== answeredBody) {
    const result = await postCancellable("result", body);
    if (result.isAborted) return submitForm();
    if (result.isDisconnected) return renderStatus();
    const isLatest = body === session.resultBody;
    answeredBody = isLatest ? body : undefined;
    if (!isLatest) submitForm();
    if (!result.errors) {
      getElement("subtitle").textContent = result.subtitle;
      renderPanels(result.panels, body);
    }
    // An older response may index fields that were removed.
    if (isLatest) updateFields(result, body);
    renderStatus();
  }
  clearTimeout(idleTimer);
  idleTimer = setTimeout(runIdleTasks, IDLE_DELAY_MS);
}

function updateFields(result, body) {
  formErrors = result.errors ?? [];
  showErrors(formErrors, editedField, applyRemedy);
  if (result.errors) return;
  showStatuses(result);
  getElement("fields").renderedBody = body;
}

function renderPanels(panels, body) {
  for (const [id, panel] of Object.entries(panels)) {
    renderPanel(getElement(id), panel);
    getElement(id).renderedBody = body;
  }
}

/** Draws the off-screen charts, and refreshes the split by view and each open panel. */
function runIdleTasks() {
  cancelRequests();
  drawPendingPlots(() => true);
  if (getState() !== "ready") return;
  loadPanels("explanation", explanationPanels);
  for (const panel of collapsiblePanels.filter(({ open }) => open)) {
    loadPanels(getPanelPath(panel), [panel.lastElementChild]);
  }
}

/** Fills `elements` from `path`. Each path has its own request, so none waits for another. */
async function loadPanels(path, elements) {
  const [body, sentPinnedBody] = [session.resultBody, pinnedBody];
  if (activeRequests.has(path) || elements[0].renderedBody === body) return;
  const requestBody = path === "panel/pin" ? `{"form":${body},"pinned":${pinnedBody}}` : body;
  const response = await postCancellable(path, requestBody);
  if (response.isDisconnected) return renderStatus();
  const isOutdated = body !== session.resultBody || sentPinnedBody !== pinnedBody;
  if (response.isAborted || isOutdated) return runIdleTasks();
  for (const element of elements) {
    const content = response.errors ? { html: "", drawings: [] } : response;
    renderPanel(element, content.panels?.[element.id] ?? content);
    element.renderedBody = body;
  }
  if (response.errors) elements.at(-1).textContent = `Not shown: ${formatErrors(response.errors)}`;
  renderStatus();
  drawPendingPlots(() => true);
}

/** Posts `body` and returns the response, or shows why the action failed and returns null. */
async function requestAction(path, failureText, body = session.form) {
  showText("action-error", "");
  const response = await postJson(path, JSON.stringify(body));
  if (response.errors) showText("action-error", `${failureText}: ${formatErrors(response.errors)}`);
  return response.errors ? null : response;
}

/** Runs `action` with the fields locked, because its response replaces them. */
async function runLocked(action) {
  const focusedElement = document.activeElement;
  const getInputs = () => [...getElement("fields").querySelectorAll("input, select")];
  const focusIndex = getInputs().indexOf(focusedElement);
  isLocked = true;
  renderStatus();
  await action();
  isLocked = false;
  renderStatus();
  getInputs()[focusIndex]?.focus();
}

async function saveSpec() {
  const response = await requestAction("save", "Nothing was saved");
  if (!response) return postJson("status", session.resultBody);
  fileRevision = response.layout.form.revision;
  session.adoptSavedLayout(response.layout);
  rebuildFields();
}

async function loadFile() {
  const response = await requestAction("file", "The file was not loaded");
  if (!response) return;
  fileRevision = response.layout.form.revision;
  replaceForm(response.layout.form, response.layout);
}

async function selectMandate() {
  const select = getElement("mandate-name");
  const body = { form: session.form, name: select.value };
  const response = await requestAction("mandate", "The mandate was not changed", body);
  select.value = session.form.mandate_name;
  if (!response) return;
  const { mandate_name, rates, limits, long_only, invested } = response.layout.form;
  const mandateFields = { mandate_name, rates, limits, long_only, invested };
  replaceForm({ ...session.form, ...mandateFields }, response.layout);
}

async function downloadFile(path, name, type) {
  const response = await requestAction(path, "Nothing was downloaded");
  if (!response) return;
  const href = URL.createObjectURL(new Blob([response.text], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
}

function pinPortfolio() {
  pinnedBody = session.resultBody;
  pinPanel.lastElementChild.renderedBody = undefined;
  Object.assign(pinPanel, { hidden: false, open: true });
  runIdleTasks();
}

/** Checks the connection and the file's revision, and resumes any work that failed. */
async function checkServer() {
  const response = await postJson("status", session.resultBody);
  if (isDisconnected && !response.errors) {
    isDisconnected = false;
    scheduleUpdate(0);
  }
  renderStatus();
}

function bindActions() {
  const actions = {
    undo: () => (session.undoEdit(), rebuildFields()),
    redo: () => (session.redoEdit(), rebuildFields()),
    reset: () => replaceForm({ ...session.layout.form, file_revision: session.form.file_revision }),
    pin: pinPortfolio,
    save: () => runLocked(saveSpec),
    retry: checkServer,
    "get-spec": () => downloadFile("spec", `${fileStem}-edited.toml`, "application/toml"),
    "get-report": () => downloadFile("report", `${fileStem}-report.html`, "text/html"),
    "load-file": () => runLocked(loadFile),
    "keep-page": () => replaceForm({ ...session.form, file_revision: fileRevision }),
  };
  for (const [id, action] of Object.entries(actions)) {
    const button = getElement(id);
    button.onclick = async () => {
      if (button.ariaDisabled === "true") return;
      button.isRunning = true;
      renderStatus();
      await action();
      button.isRunning = false;
      renderStatus();
    };
  }
  getElement("mandate-name").onchange = () => runLocked(selectMandate);
  for (const panel of collapsiblePanels) panel.ontoggle = runIdleTasks;
  addEventListener("keydown", (event) => {
    const id = { z: event.shiftKey ? "redo" : "undo", y: "redo", s: "save" }[event.key?.toLowerCase()];
    if (!id || !(event.ctrlKey || event.metaKey) || event.altKey) return;
    event.preventDefault();
    getElement(id).click();
  });
  addEventListener("focus", checkServer);
  addEventListener("beforeunload", (event) => {
    if (!session.flushDraft() || (draftError && session.hasEdits)) event.preventDefault();
  });
  // A page restored from the back-forward cache may be older than the draft.
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
}

const start = await requestJson("start");
if (start.errors) {
  showText("action-error", formatErrors(start.errors));
  document.body.dataset.state = "error";
} else {
  ({ file: fileStem, fileRevision } = start);
  session = new Session(start.form, start.layout, handleDraftResponse);
  document.title = `${start.title} · Live allocation`;
  getElement("title").textContent = start.title;
  bindActions();
  setInterval(() => activeRequests.size && renderStatus(), PROGRESS_INTERVAL_MS);
  rebuildFields();
}
