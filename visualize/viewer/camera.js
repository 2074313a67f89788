// Pans and zooms the picture: by dragging, with the wheel, with two fingers, or when told to.

export class Camera {
  x = 0;
  y = 0;
  scale = 1;
  isMoved = false; // once the user has moved it, a change of size no longer fits the picture again

  constructor(frame, picture) {
    Object.assign(this, { frame, picture });
    const pointers = new Map();
    let travelled = 0;
    const apart = () => {
      const [a, b] = pointers.values();
      return Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1;
    };
    frame.addEventListener("pointerdown", (event) => {
      pointers.set(event.pointerId, event);
      travelled = 0;
    });
    frame.addEventListener("pointermove", (event) => {
      const last = pointers.get(event.pointerId);
      if (!last) return;
      const before = pointers.size === 2 && apart();
      pointers.set(event.pointerId, event);
      const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
      travelled += Math.abs(dx) + Math.abs(dy);
      if (travelled < 4) return;
      // Capturing sends the click that ends a drag to the frame, and so not to a node.
      frame.setPointerCapture(event.pointerId);
      if (before) this.zoom(apart() / before, event);
      this.pan(dx / pointers.size, dy / pointers.size);
    });
    for (const name of ["pointerup", "pointercancel", "pointerleave"]) {
      frame.addEventListener(name, (event) => pointers.delete(event.pointerId));
    }
    const onWheel = (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002)), event);
    };
    frame.addEventListener("wheel", onWheel, { passive: false });
  }

  pan(dx, dy) {
    this.isMoved = true;
    this.#go(this.x + dx, this.y + dy, this.scale);
  }

  zoom(factor, event) {
    const frame = this.frame.getBoundingClientRect();
    const [x, y] = event ? [event.clientX - frame.x, event.clientY - frame.y] : [frame.width / 2, frame.height / 2];
    const scale = Math.min(4, Math.max(Math.min(0.02, this.scale), this.scale * factor));
    this.isMoved = true;
    this.#go(x - ((x - this.x) * scale) / this.scale, y - ((y - this.y) * scale) / this.scale, scale);
  }

  // Shows all of it, unless that takes a scale below `least`: then it shows the beginning.
  fit({ width, height }, least = 0, isRight = false) {
    const frame = this.frame.getBoundingClientRect();
    if (frame.width < 50 || frame.height < 50) return;
    const scale = Math.max(least, Math.min(1.25, (frame.width - 40) / width, (frame.height - 40) / height));
    const [x, y] = [(frame.width - width * scale) / 2, (frame.height - height * scale) / 2];
    this.isMoved = false;
    this.#go(isRight ? Math.max(x, 20) : x, isRight ? y : Math.max(y, 20), scale);
  }

  // Brings an element into sight, if it is not.
  reveal(element) {
    const [frame, box] = [this.frame.getBoundingClientRect(), element.getBoundingClientRect()];
    const shift = (from, size, start, room) => {
      if (size > room ? from < start + room && from + size > start : from >= start && from + size <= start + room) return 0;
      return start + room / 2 - from - size / 2;
    };
    const [dx, dy] = [shift(box.x, box.width, frame.x, frame.width), shift(box.y, box.height, frame.y, frame.height)];
    if (dx || dy) this.pan(dx, dy);
  }

  #go(x, y, scale) {
    Object.assign(this, { x, y, scale });
    this.picture.setAttribute("transform", `translate(${x},${y}) scale(${scale})`);
  }
}
