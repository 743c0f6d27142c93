// The form fields. Each writes to `form` and calls `onChange(field, input)`, where `input` is the
// text input or slider that was edited, if any. User text is set only
// through `value` or `textContent`, so it is never parsed as HTML.

// The [min, max, step] of the slider for each measure of a view's uncertainty, in percent.
const MEASURE_RANGES = {
  confidence: [0, 100, 1],
  stdev: [0, 20, 0.1],
  probability: [1, 99, 1],
};
const INITIAL_LEVELS = { confidence: "50%", stdev: "3%", probability: "80%" };
// Captures the minus sign and the magnitude, which may have a decimal comma.
const TRAILING_PERCENT = /((?<=[\s<>=≤≥])[-−])?(\d+(?:[.,]\d*)?|\.\d+)\s*%\s*$/;
const INDEXED_FIELD_NAME = /^(view|limit)\.(\d+)$/;

export const getElement = (id) => document.getElementById(id);
const cloneTemplate = (id) => getElement(id).content.firstElementChild.cloneNode(true);
const getSiblingIndex = (field) => [...field.parentElement.children].indexOf(field);

/** Returns a rate in percent, only to position a slider. The server does the real parsing. */
function parsePercent(text) {
  const scale = /bp|basis/i.test(text) ? 0.01 : /%|percent|pp/i.test(text) ? 1 : NaN;
  return parseFloat(text.replace(",", ".").replace("−", "-")) * scale;
}

/** Moves `slider` to `percent`, widening its range if needed, or to `unsetValue` for NaN. */
function positionSlider(slider, percent, [min, max, step], unsetValue = max) {
  const isSet = Number.isFinite(percent);
  if (isSet) [min, max] = [Math.min(min, percent), Math.max(max, percent)];
  Object.assign(slider, { min, max, step });
  slider.value = isSet ? percent : unsetValue;
  slider.classList.toggle("unset", !isSet);
}

/** Binds the slider of `field` to its text input. Returns a function that repositions it. */
function bindSlider(field, getRange, setValue, onChange, unsetValue) {
  const [slider, input] = field.querySelectorAll("[type=range], .level");
  const syncSlider = () =>
    positionSlider(slider, parsePercent(input.value || input.placeholder), getRange(), unsetValue);
  slider.oninput = () => {
    slider.classList.remove("unset");
    input.value = `${slider.value}%`;
    setValue(input.value);
    onChange(field, slider);
  };
  input.oninput = () => {
    setValue(input.value);
    syncSlider();
    onChange(field, input);
  };
  syncSlider();
  return syncSlider;
}

function formatViewCaption({ name, start, end }) {
  const dates = [start && `from ${start}`, end && `to ${end}`].filter(Boolean).join(" ");
  return [name, dates].filter(Boolean).join(" · ") || "Name and dates";
}

function createViewField(view, form, layout, onChange) {
  const field = cloneTemplate("view-field");
  const [textInput, measureSelect, slider, levelInput, caption] = field.querySelectorAll(
    ".expression, select, [type=range], .level, .name",
  );
  const origin = layout.origins[view.origin] ?? { is_text: true };
  caption.textContent = formatViewCaption(view);
  Object.assign(textInput, { value: view.text, readOnly: !origin.is_text });
  [measureSelect.value, levelInput.value] = [view.measure, view.level];
  const setLevel = (level) => Object.assign(view, { level, measure: measureSelect.value });
  const getRange = () => MEASURE_RANGES[measureSelect.value];
  const syncSlider = bindSlider(field, getRange, setLevel, onChange, 50);
  textInput.oninput = () => {
    view.text = textInput.value;
    onChange(field, textInput);
  };
  for (const input of field.querySelectorAll("details input")) {
    input.value = view[input.name];
    input.oninput = () => {
      view[input.name] = input.value;
      caption.textContent = formatViewCaption(view);
      onChange(field, input);
    };
  }
  measureSelect.onchange = () => {
    view.other_levels[view.measure] = view.level;
    const measure = measureSelect.value;
    setLevel((levelInput.value = view.other_levels[measure] || INITIAL_LEVELS[measure]));
    delete view.other_levels[measure];
    syncSlider();
    onChange(field);
  };
  field.querySelector(".remove").onclick = () => removeField(field, form.views, onChange);
  // The default measure and level depend on the view's text, so the server supplies them.
  field.showDefaults = ({ measure, level, isLevelInText }) => {
    const isUnset = !view.level.trim();
    slider.disabled = measureSelect.disabled = levelInput.disabled = isUnset && isLevelInText;
    levelInput.title = levelInput.disabled ? "The view's text sets the confidence." : "";
    if (!isUnset || !measure) return;
    // A level that is being retyped keeps its measure.
    if (document.activeElement !== levelInput) measureSelect.value = measure;
    levelInput.placeholder = measureSelect.value === measure ? level : "";
    syncSlider();
  };
  return field;
}

function createRateField(definition, form, onChange) {
  const { key, label, maximum, is_floor: isFloor, is_table: isTable } = definition;
  const field = cloneTemplate("rate-field");
  const [caption, slider, input, clearButton] = field.querySelectorAll(".label, input, button");
  field.dataset.field = key;
  caption.textContent = input.ariaLabel = label;
  slider.ariaLabel = `${label}, slider`;
  clearButton.ariaLabel = `Remove ${label}`;
  input.value = form.rates[key];
  if (isTable) {
    input.placeholder = "table";
    field.title = "The spec sets this name by name. Edit it there.";
    slider.disabled = input.disabled = true;
  }
  // A power of ten that divides the range into 30 to 300 steps.
  const step = 10 ** Math.floor(Math.log10(maximum / 30));
  const setRate = (text) => (form.rates[key] = text);
  bindSlider(field, () => [0, maximum, step], setRate, onChange, isFloor ? 0 : maximum);
  clearButton.onclick = () => {
    input.value = "";
    input.oninput();
    slider.focus();
  };
  return field;
}

function createLimitField(text, form, onChange) {
  const field = cloneTemplate("limit-field");
  const [textInput, slider] = field.querySelectorAll("input");
  const storeLimit = (input) => {
    form.limits[getSiblingIndex(field)] = textInput.value;
    onChange(field, input);
  };
  const syncSlider = () => {
    const [, sign = "", digits] = TRAILING_PERCENT.exec(textInput.value) ?? [];
    slider.parentElement.hidden = !digits;
    const percent = parsePercent(`${sign}${digits}%`);
    const [limit, step] = Math.abs(percent) < 5 ? [10, 0.1] : [100, 0.5];
    positionSlider(slider, percent, sign ? [-limit, 0, step] : [0, limit, step]);
  };
  textInput.value = text;
  textInput.oninput = () => {
    syncSlider();
    storeLimit(textInput);
  };
  slider.oninput = () => {
    const formatPercent = (_, sign = "") => `${sign}${Math.abs(slider.value)}%`;
    textInput.value = textInput.value.replace(TRAILING_PERCENT, formatPercent);
    storeLimit(slider);
  };
  field.querySelector(".remove").onclick = () => removeField(field, form.limits, onChange);
  syncSlider();
  return field;
}

function removeField(field, entries, onChange) {
  entries.splice(getSiblingIndex(field), 1);
  const neighbor = field.nextElementSibling ?? field.previousElementSibling;
  const addForm = getElement(field.parentElement.id === "views" ? "add-view" : "add-limit");
  (neighbor ?? addForm).querySelector("input").focus();
  field.remove();
  onChange(null);
}

function bindObjectiveField(form, { objectives }, onChange) {
  const field = getElement("objective");
  const [select, levelRow, levelInput] = field.querySelectorAll("select, .line, .level");
  select.replaceChildren(...objectives.map(({ name, title }) => new Option(title, name)));
  [select.value, levelInput.value] = [form.objective, form.levels[form.objective] ?? ""];
  const getParameter = () => objectives.find(({ name }) => name === form.objective)?.parameter;
  const getRange = () => {
    const { minimum = 0, maximum = 100, step = 1 } = getParameter() ?? {};
    return [minimum, maximum, step];
  };
  const setLevel = (text) => (form.levels[form.objective] = text);
  const syncSlider = bindSlider(field, getRange, setLevel, onChange);
  levelRow.hidden = !getParameter();
  select.onchange = () => {
    form.objective = select.value;
    levelInput.value = form.levels[form.objective] ?? "";
    levelRow.hidden = !getParameter();
    syncSlider();
    onChange(field);
  };
}

/** Binds the input for a new view or limit. Its text is part of the draft until it is added. */
function bindAddForm(kind, form, placeholder, onChange, addEntry) {
  const addForm = getElement(`add-${kind}`);
  const input = addForm.querySelector("input");
  Object.assign(input, { placeholder, value: form[`new_${kind}`] });
  input.oninput = () => {
    form[`new_${kind}`] = input.value;
    onChange(null, input);
  };
  addForm.onsubmit = (event) => {
    event.preventDefault();
    const field = addEntry(input.value);
    form[`new_${kind}`] = input.value = "";
    onChange(field);
  };
}

/** Builds every field from the values in `form` and the metadata in `layout`. */
export function buildFields(form, layout, onChange) {
  const [firstAsset, lastAsset] = layout.example_assets;
  const [views, rates, limits] = ["views", "rates", "limits"].map(getElement);
  views.replaceChildren(...form.views.map((view) => createViewField(view, form, layout, onChange)));
  rates.replaceChildren(...layout.sliders.map((slider) => createRateField(slider, form, onChange)));
  limits.replaceChildren(...form.limits.map((text) => createLimitField(text, form, onChange)));
  bindObjectiveField(form, layout, onChange);
  for (const key of ["long_only", "invested"]) {
    const checkbox = getElement(key);
    checkbox.checked = form[key];
    checkbox.onchange = () => {
      form[key] = checkbox.checked;
      onChange(null);
    };
  }
  bindAddForm("view", form, `${firstAsset} beats ${lastAsset} by 2%`, onChange, (text) => {
    const view = { origin: null, text, measure: "confidence", level: "", other_levels: {} };
    form.views.push(Object.assign(view, { name: "", start: "", end: "" }));
    return views.appendChild(createViewField(view, form, layout, onChange));
  });
  bindAddForm("limit", form, `${firstAsset} <= 10%`, onChange, (text) => {
    form.limits.push(text);
    return limits.appendChild(createLimitField(text, form, onChange));
  });
  const mandateSelect = getElement("mandate-name");
  mandateSelect.replaceChildren(...layout.mandate_names.map((name) => new Option(name, name)));
  Object.assign(mandateSelect, { value: form.mandate_name, hidden: form.mandate_name === null });
  const otherLimits = layout.other_limits.join("; ");
  getElement("other-limits").textContent = otherLimits && `Also in the spec: ${otherLimits}`;
}

/** Sets the value of the field that the server calls `name`. */
export function setFormValue(form, name, value) {
  const [, kind, index] = INDEXED_FIELD_NAME.exec(name) ?? [];
  if (kind === "view") form.views[index].level = value;
  else if (kind === "limit") form.limits[index] = value;
  else if (name === "objective") form.levels[form.objective] = value;
  else if (name in form.rates) form.rates[name] = value;
  else form[name] = value;
}

/** Returns the element for a field name from the server, such as "view.0" or "max_weight". */
function findField(name) {
  const [, kind, index] = INDEXED_FIELD_NAME.exec(name) ?? [];
  if (kind) return getElement(`${kind}s`).children[index];
  const fields = [...document.querySelectorAll("[data-field]")];
  return fields.find((field) => field.dataset.field === name);
}

/** Marks only the fields of `errors` as invalid. A message goes to `editedField` if it is one. */
export function showErrors(errors, editedField, applyRemedy) {
  for (const field of document.querySelectorAll(".invalid")) {
    field.classList.remove("invalid");
    field.querySelector(".error").textContent = "";
    for (const input of field.querySelectorAll("input")) input.ariaInvalid = null;
  }
  for (const error of errors) {
    const fields = error.fields.map(findField).filter(Boolean);
    for (const field of fields) {
      field.classList.add("invalid");
      for (const input of field.querySelectorAll(".expression, .level")) input.ariaInvalid = "true";
    }
    const messageField = fields.includes(editedField) ? editedField : fields[0];
    // Further lines quote the input and mark the error's column, so they need a monospace font.
    const [message, ...quotedLines] = error.message.split("\n");
    const quote = document.createElement("code");
    quote.textContent = quotedLines.join("\n");
    const buttons = error.remedies.map(({ label, changes }) =>
      Object.assign(document.createElement("button"), {
        type: "button",
        textContent: label,
        onclick: () => applyRemedy(changes),
      }),
    );
    messageField?.querySelector(".error").append(message, quote, ...buttons);
  }
}

/** Shows under each view and constraint its effect on the portfolio. */
export function showStatuses({ views, limits }) {
  const setStatus = (field, status) => {
    field.querySelector(".status").textContent = status?.text ?? "";
    field.classList.toggle("binding", Boolean(status?.binds));
  };
  [...getElement("views").children].forEach((field, index) => {
    setStatus(field, views[index]);
    field.showDefaults(views[index]);
  });
  for (const field of getElement("rates").children) setStatus(field, limits[field.dataset.field]);
  for (const field of getElement("limits").children) {
    setStatus(field, limits[field.querySelector(".expression").value.trim()]);
  }
}
