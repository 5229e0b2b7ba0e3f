// A number's digits, as chainrule's printing/numbers.py rounds them.
function rounded(value, digits) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "undefined" : value < 0 ? "-∞" : "∞";
  // Python rounds a tie to even, and JavaScript away from zero.
  const toEven = (method, places) => {
    const longer = value[method](places + 40), tie = /^(-?\d*\.?\d*[02468])\.?50{39}(e.*)?$/.exec(longer);
    return tie ? tie[1] + (tie[2] ?? "") : value[method](places);
  };
  const trimmed = text => (text.includes(".") ? text.replace(/\.?0*$/, "") : text);
  const size = Math.abs(value);
  if (size && !(size >= 10 ** -Math.max(1, Math.min(digits, 3)) && size < 1e9)) {
    const [mantissa, exponent] = toEven("toExponential", Math.max(digits - 1, 0)).split("e");
    return `${trimmed(mantissa)}e${Number(exponent)}`;
  }
  const text = toEven("toFixed", digits);
  return Math.abs(Number(text) - value) <= 1e-13 * Math.max(1, size) ? trimmed(text) : text;
}

function numberMarkup(text, form) {
  const isNegative = text.startsWith("-"), number = part => `<mn>${part.replace("-", "−")}</mn>`;
  const [mantissa, exponent] = text === "undefined" ? [text] : text.replace(/^-/, "").split("e");
  const power = exponent && `<msup><mn>10</mn>${number(exponent)}</msup>`;
  const size = !power ? number(mantissa) : mantissa === "1" ? power : `${number(mantissa)}<mo>×</mo>${power}`;
  if (form === "term") return `<mo form="infix">${isNegative ? "−" : "+"}</mo>${size}`;
  const signed = isNegative ? `<mo form="prefix">−</mo>${size}` : size;
  const needsBrackets = form === "factor" && (isNegative || power);
  return needsBrackets ? `<mo stretchy="false">(</mo>${signed}<mo stretchy="false">)</mo>` : signed;
}

const flat = value => [value].flat(Infinity);
const minus = (a, rate, b) => (Array.isArray(a) ? a.map((x, i) => minus(x, rate, b[i])) : a - rate * b);
const withEntry = (value, [i, ...rest], entry) =>
  i === undefined ? entry : value.map((x, k) => (k === i ? withEntry(x, rest, entry) : x));

// Everything that the page can ask about one point, by the stage that a number's key names.
function readersAt(setup, compute, values, rate) {
  const now = compute(values);
  const moved = setup.arguments.map((a, k) => (a.moves ? minus(values[k], rate, now[a.gradient]) : values[k]));
  const next = compute(moved);
  // An output that is an array is weighted by its upstream gradient, which is the last argument.
  const loss = slots => over.sum(flat(slots[setup.output]).map((x, i) => x * (setup.isWeighted ? flat(values.at(-1))[i] : 1)));
  const entry = (slots, [slot, ...place]) => {
    const value = at(slots[slot], place), sizes = flat(slots[slot]).filter(Number.isFinite).map(Math.abs);
    return Math.abs(value) < 1e-14 * Math.max(...sizes) ? 0 : value;
  };
  const nudges = new Map();
  function nudged([slot, ...place]) {
    const k = setup.arguments.findIndex(a => a.slot === slot), size = Math.abs(at(values[k], place));
    const first = compared(k, place, 1e-6 * Math.max(size, 1));
    return first.check === "agrees" ? first : compared(k, place, 1e-6 * (size || 1));
  }
  function compared(k, place, step) {
    const x = at(values[k], place);
    const [down, up] = [-step, step].map(by => loss(compute(withEntry(values, [k, ...place], x + by))));
    const centre = loss(now), slope = (up - down) / (2 * step), noise = (1e-14 * Math.abs(centre)) / step;
    const derived = at(now[setup.arguments[k].gradient], place);
    const steepest = Math.max(Math.abs(up - centre), Math.abs(down - centre));
    let check = Math.abs(up - 2 * centre + down) / step > (1e-3 * steepest) / step + 1e-4 + noise ? "on a kink" : "differs";
    if (Math.abs(slope - derived) <= 1e-5 * Math.abs(derived) + noise + 1e-10) check = "agrees";
    return { slope: Math.abs(slope) <= noise ? 0 : slope, check: Number.isFinite(slope) ? check : "at the domain's edge" };
  }
  const nudge = path => nudges.get(`${path}`) ?? nudges.set(`${path}`, nudged(path)).get(`${path}`);
  const change = loss(next) - loss(now);
  return {
    moved,
    isDefined: Number.isFinite(loss(now)),
    now: path => entry(now, path),
    next: path => entry(next, path),
    rate: () => rate,
    slope: path => nudge(path).slope,
    check: path => nudge(path).check,
    verb: () => (change < 0 ? "falls" : change > 0 ? "rises" : "goes"),
    advice: () => (change > 0 ? " The step overshoots: a smaller rate would lower it." : ""),
  };
}

function goLive(root, scene, setup, compute) {
  const panel = root.querySelector(`[data-scene="${scene}"]`), rateField = panel.querySelector(".rate");
  const status = panel.querySelector("[role=status]"), start = setup.arguments.map(a => a.value);
  const pathOf = text => text.split(",").map(Number);
  const numbers = [...root.querySelectorAll(`[data-live^="${scene} "]`)].map(element => {
    const [, stage, path, digits, form] = element.dataset.live.split(" ");
    return { element, stage, path: pathOf(path), digits: Number(digits), form };
  });
  const sliders = [...panel.querySelectorAll(".slider")].map(row => ({
    path: pathOf(row.dataset.path),
    inputs: [...row.querySelectorAll("input")],
  }));
  let values = start, resting;
  const read = () => readersAt(setup, compute, values, rateField?.valueAsNumber || 0);

  function showInputs(typedIn) {
    for (const { path, inputs } of sliders)
      for (const input of inputs) if (input !== typedIn) input.value = Number(at(values, path).toPrecision(5));
  }
  function showNumbers() {
    const readers = read();
    for (const number of numbers) {
      const found = readers[number.stage](number.path);
      const text = typeof found === "string" ? found : rounded(found, number.digits);
      if (text === number.text) continue;
      // Changing digits in place is far cheaper than building elements, and will do if the sign stays.
      const sign = /^(-?)[\d.]+$/.exec(text)?.[1];
      if (number.form === "text") number.element.textContent = text.replaceAll("-", "−");
      else if (sign !== undefined && sign === number.sign) number.element.querySelector("mn").firstChild.data = text.slice(sign.length);
      else number.element.innerHTML = numberMarkup(text, number.form);
      Object.assign(number, { text, sign });
    }
    status.textContent = readers.isDefined ? "" : "The model has no value here.";
  }
  function moveTo(point, typedIn) {
    root.classList.add("moving");
    clearTimeout(resting);
    resting = setTimeout(() => root.classList.remove("moving"), 500);
    values = point;
    showInputs(typedIn);
    showNumbers();
  }

  for (const { path, inputs } of sliders)
    for (const input of inputs)
      input.addEventListener("input", () => {
        if (Number.isFinite(input.valueAsNumber)) moveTo(withEntry(values, path, input.valueAsNumber), input);
      });
  rateField?.addEventListener("input", showNumbers);
  panel.querySelector(".step")?.addEventListener("click", () => {
    const { moved } = read();
    if (flat(moved).every(Number.isFinite)) moveTo(moved);
    else status.textContent = "There is no gradient to follow here.";
  });
  panel.querySelector(".reset").addEventListener("click", () => {
    if (rateField) rateField.value = rateField.defaultValue;
    moveTo(start);
  });
  showInputs();
  panel.hidden = false;
  panel.open = matchMedia("(min-width: 40rem)").matches; // on a phone it would cover much of the page
}
