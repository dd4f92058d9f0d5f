// Dragging, scrolling and keys on a map, as moves that `moved` takes: one for each axis.

const KEYS = {
  ArrowLeft: [null, { shift: -0.25 }],
  ArrowRight: [null, { shift: 0.25 }],
  ArrowUp: [{ shift: -0.25 }, null],
  ArrowDown: [{ shift: 0.25 }, null],
  "+": [{ scale: 0.5 }, { scale: 0.5 }],
  "=": [{ scale: 0.5 }, { scale: 0.5 }],
  "-": [{ scale: 2 }, { scale: 2 }],
};
const WHEEL_STEP_MS = 120;
const WHEEL_PAUSE_MS = 600;

// Where the pointer is within an element, from 0 to 1: down, then across.
export function fractionsIn(target, { clientX, clientY }) {
  const box = target.getBoundingClientRect();
  return [(clientY - box.top) / box.height, (clientX - box.left) / box.width];
}

// `onMove(down, across, continued)` says whether it has used the move. One that is `continued`
// belongs to the gesture before. `onDrag(down, across)` follows a drag until it is let go.
export function listenForMoves(target, onMove, onDrag) {
  let grabbed = null;
  let lastWheel = -Infinity;
  const dragged = (event) => fractionsIn(target, event).map((now, axis) => now - grabbed[axis]);
  target.onpointerdown = (event) => {
    if (event.button) return;
    grabbed = fractionsIn(target, event);
    target.setPointerCapture(event.pointerId);
  };
  target.addEventListener("pointermove", (event) => grabbed && onDrag(...dragged(event)));
  target.onpointerup = target.onpointercancel = (event) => {
    const [down, across] = grabbed && event.type === "pointerup" ? dragged(event) : [0, 0];
    grabbed = null;
    if (Math.hypot(down, across) < 0.01 || !onMove({ shift: -down }, { shift: -across })) onDrag(0, 0);
  };
  target.onwheel = (event) => {
    if (target.closest(".fixed-size")) return;
    event.preventDefault();
    const pause = event.timeStamp - lastWheel;
    if (pause < WHEEL_STEP_MS || !event.deltaY) return;
    lastWheel = event.timeStamp;
    const scale = event.deltaY > 0 ? 1.5 : 1 / 1.5;
    onMove(...fractionsIn(target, event).map((anchor) => ({ anchor, scale })), pause < WHEEL_PAUSE_MS);
  };
  target.onkeydown = (event) => {
    if (!Object.hasOwn(KEYS, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    onMove(...KEYS[event.key], event.repeat);
  };
}
