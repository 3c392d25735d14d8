// The keyboard. This one table both acts on the keys and lists them on the page.
const PAN_PIXELS = 30;
const onScan = (action) => (at) => scan && action(at);
const once = (action) => (at, event) => event.repeat || action(at); // a held key must not judge cases unseen
const ARROWS = [[1, 0], [-1, 0], [0, 1], [0, -1]];

function toggleContours() {
  contoursOff = !contoursOff;
  redraw();
}

// Each action is told which of its keys was pressed.
const SHORTCUTS = [
  ["↑ ↓", "previous or next case", ["ArrowUp", "ArrowDown"], (at) => move(at ? 1 : -1)],
  ["A R", "accept or reject, and move on", ["a", "r"], once((at) => judge(at ? "rejected" : "accepted"))],
  ["U", "withdraw the verdict", ["u"], () => judge(null)],
  ["N", "write a note; Enter ends it", ["n"], () => byId("note").focus()],
  ["/", "search; Enter ends it", ["/"], () => (byId("filter").focus(), byId("filter").select())],
  ["← →", "previous or next slice", ["ArrowLeft", "ArrowRight"], onScan((at) => step(activeAxis, at ? 1 : -1))],
  ["1 2 3", "enlarge a plane", ["1", "2", "3"], enlarge],
  ["+ −", "zoom", ["-", "+", "="], onScan((at) => zoomBy(at ? ZOOM_STEP : 1 / ZOOM_STEP))],
  [
    "Shift + arrows",
    "pan",
    ["Left", "Right", "Up", "Down"].map((way) => `Shift+Arrow${way}`),
    onScan((at) => pan(activeAxis, ...ARROWS[at].map((way) => way * PAN_PIXELS))),
  ],
  ["W", "next window", ["w"], onScan(() => scan.grey && cycle(byId("preset")))],
  [", .", "lower or raise the level", [",", "."], onScan((at) => shiftWindow(at ? 0.1 : -0.1, 1))],
  ["< >", "narrow or widen the window", ["<", ">"], onScan((at) => shiftWindow(0, at ? 1.25 : 0.8))],
  ["0", "reset the view", ["0"], onScan(resetView)],
  ["S", "next structure", ["s"], onScan(() => cycle(byId("structure")))],
  ["C", "hide or show all contours", ["c"], toggleContours],
  ["?", "show or hide these keys", ["?"], () => byId("help").toggleAttribute("open") && byId("help").scrollIntoView({ block: "nearest" })],
];

// Whether the focused control has its own use for a key.
function isTaken(key, control) {
  const [sideways, upright] = [/^Arrow(Left|Right)$/.test(key), /^Arrow(Up|Down)$/.test(key)];
  if (control.matches("#filter, #note")) return !upright;
  if (control.matches("[type=number]")) return true;
  if (control.matches("#summaries")) return sideways || upright;
  return control.matches("select") ? upright : control.matches("[type=range]") && sideways;
}

document.onkeydown = (event) => {
  if (event.defaultPrevented || event.isComposing || event.ctrlKey || event.altKey || event.metaKey) return;
  if (["Enter", "Escape"].includes(event.key) && event.target.matches("#filter, #note, [type=number]")) {
    if (event.key === "Enter") event.preventDefault();
    return (chosen?.element ?? event.target).focus({ preventScroll: true });
  }
  const key = event.key.length === 1 ? event.key.toLowerCase() : `${event.shiftKey ? "Shift+" : ""}${event.key}`;
  const [, , keys, action] = SHORTCUTS.find(([, , keys]) => keys.includes(key)) ?? [];
  if (!action || isTaken(key, event.target)) return;
  event.preventDefault();
  action(keys.indexOf(key), event);
};
byId("keys").append(...SHORTCUTS.map(([keys, text]) => html("div", {}, html("dt", {}, html("kbd", {}, keys)), html("dd", {}, text))));
