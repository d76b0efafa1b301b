// Lets a plot's `pins` be dragged and clicked. A press on one is kept from Bokeh, which would pan.
// The server hears through the tags of `held`: the pin's step, and where it went, if anywhere.
const REACH = { mouse: 10, touch: 22, pen: 14 }, LEAST_DRAG = 4  // pixels
const DOUBLE_CLICK = 500  // milliseconds

export default function ({ pins, held }, plot, _, { index }) {
  const view = index.get_one(plot)
  if (view.hasPins) return
  view.hasPins = true
  const surface = view.canvas_view.events_el
  const place = event => {
    const { left, top } = surface.getBoundingClientRect()
    return [event.clientX - left, event.clientY - top]
  }
  const stepUnder = event => {
    const [x, y] = place(event), { x_scale, y_scale, bbox } = view.frame
    const { time, value, step } = pins.data
    const apart = Array.from(step, (_, at) => Math.hypot(x_scale.compute(time[at]) - x, y_scale.compute(value[at]) - y))
    const least = Math.min(...apart)
    return bbox.contains(x, y) && least <= (REACH[event.pointerType] ?? REACH.mouse) ? step[apart.indexOf(least)] : null
  }
  const hold = (time, value) => held.setv({ data: { time, value } }, { sync: false })
  let drag = null, removedAt = -Infinity

  const listen = (type, handle) => view.el.addEventListener(type, handle, { capture: true })
  listen("pointerdown", event => {
    if (event.button != 0 || event.composedPath()[0] != surface) return
    // The second half of a double click would put back the pin that the first removed.
    if (event.timeStamp - removedAt < DOUBLE_CLICK) return event.stopPropagation()
    const step = stepUnder(event)
    if (step === null) return
    event.stopPropagation()
    surface.setPointerCapture(event.pointerId)
    drag = { step, from: place(event), to: null }
  })
  listen("pointermove", event => {
    surface.style.setProperty("cursor", drag ? "grabbing" : "grab", "important")
    if (drag || stepUnder(event) !== null) event.stopPropagation()
    else surface.style.removeProperty("cursor")
    const [x, y] = place(event), { x_scale, y_scale } = view.frame
    if (drag && (drag.to || Math.hypot(x - drag.from[0], y - drag.from[1]) > LEAST_DRAG)) {
      drag.to = [x_scale.invert(x), y_scale.invert(y)]
      hold([drag.to[0]], [drag.to[1]])
    }
  })
  listen("pointerup", event => {
    if (!drag) return
    if (!drag.to) removedAt = event.timeStamp
    held.tags = [drag.step, drag.to, Date.now()]
    drag = null
    hold([], [])
  })
  listen("pointercancel", () => {
    drag = null
    hold([], [])
  })
}
