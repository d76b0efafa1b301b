// Particles over their target, on two canvases: the axes and the target, and what moves.
// Points come as x, y, x, y, ... in the data's units, `scene.length` of them to each particle.
const INK = "#5a6875", FONT = "11px system-ui, sans-serif"
const MOST_DISCS = 2000  // more points than this are stippled
const LONGEST_GLIDE = 400, LONGEST_STIPPLED_GLIDE = 1200  // milliseconds

const floats = bytes => new Float64Array(bytes ?? new ArrayBuffer(0))
const element = (tag, properties) => Object.assign(document.createElement(tag), properties)

// A box is { x, y, width, height }, about its centre.
function boxAround(...clouds) {
  const low = [Infinity, Infinity], high = [-Infinity, -Infinity]
  for (const points of clouds)
    for (let at = 0; at < points.length; at++) {
      if (points[at] < low[at & 1]) low[at & 1] = points[at]
      if (points[at] > high[at & 1]) high[at & 1] = points[at]
    }
  const width = high[0] - low[0], height = high[1] - low[1], any = width || height || 1
  return { x: low[0] + width / 2, y: low[1] + height / 2, width: width || any, height: height || any }
}

const scaled = (box, factor) => ({ ...box, width: box.width * factor, height: box.height * factor })

const holds = (outer, inner) =>
  2 * Math.abs(outer.x - inner.x) + inner.width <= outer.width &&
  2 * Math.abs(outer.y - inner.y) + inner.height <= outer.height

// About `count` round values between `low` and `high`, each with its label.
function ticks(low, high, count) {
  const rough = (high - low) / count, power = 10 ** Math.floor(Math.log10(rough))
  const step = power * [1, 2, 5, 10].find(multiple => multiple * power >= rough)
  const largest = Math.max(-low, high), digits = Math.max(0, -Math.floor(Math.log10(step)))
  const format = largest >= 1e9 || largest < 1e-3
    ? { notation: "scientific", maximumSignificantDigits: 12 }
    : { maximumFractionDigits: Math.min(digits, 12) }
  const first = Math.ceil(low / step), length = Math.min(Math.floor(high / step) - first + 1, 20)
  return Array.from({ length }, (_, at) => (first + at) * step + 0)
    .map(value => [value, value.toLocaleString("en", format)])
}

// Fills `image` with a square of `side` pixels for each point, at (x0 + sx x, y0 + sy y). Each hides
// the share `opacity` of what is behind it, so the shade shows density. The canvas's own discs are far slower.
function stipple(image, points, [x0, y0, sx, sy], colour, side, opacity) {
  const { width, height, data } = image, rgb = [1, 3, 5].map(at => parseInt(colour.slice(at, at + 2), 16))
  new Uint32Array(data.buffer).fill(new Uint32Array(Uint8Array.of(...rgb, 0).buffer)[0])
  const bytes = new Uint8Array(data.buffer), corner = 0.5 - side / 2
  const darker = Uint8Array.from({ length: 256 }, (_, alpha) => Math.ceil(alpha + opacity * (255 - alpha)))
  for (let at = 0; at < points.length; at += 2) {
    const x = x0 + sx * points[at] + corner, y = y0 + sy * points[at + 1] + corner
    if (!(x >= 0 && y >= 0 && x < width - side && y < height - side)) continue
    for (let row = 0, first = 4 * ((y | 0) * width + (x | 0)) + 3; row < side; row++, first += 4 * width)
      for (let byte = first; byte < first + 4 * side; byte += 4) bytes[byte] = darker[bytes[byte]]
  }
}

export function render({ model, el }) {
  const root = element("div", { className: "arena", style: `height: ${model.extent}` })
  const [back, front] = [0, 1].map(() => root.appendChild(element("canvas")).getContext("2d"))
  const tools = root.appendChild(element("div", { className: "tools" }))
  let target = floats(), from = floats(), to = floats(), shown = floats(), sources = {}
  let view = null, goal = null, follows = true, stale = true, scheduled = false
  let arrived = 0, glide = 0, width = 0, height = 0, left = 40
  let image = null, midway = floats()  // reused from frame to frame
  const top = 4, right = 6, bottom = 32

  // Pixels per unit in x and y, and the pixel of a point.
  function scales() {
    const [x, y] = [(width - left - right) / view.width, (height - top - bottom) / view.height]
    return model.scene.equal_axes ? [Math.min(x, y), Math.min(x, y)] : [x, y]
  }
  function projection() {
    const [sx, sy] = scales(), cx = (left + width - right) / 2, cy = (top + height - bottom) / 2
    return [x => cx + (x - view.x) * sx, y => cy - (y - view.y) * sy]
  }

  function withinAxes(pen, draw) {
    pen.save()
    pen.beginPath()
    pen.rect(left, top, width - left - right, height - top - bottom)
    pen.clip()
    draw(...projection())
    pen.restore()
  }

  const isStippled = points => model.scene.length == 1 && points.length > 2 * MOST_DISCS

  // It replaces all that is within the axes.
  function drawStipples(pen, points, colour, size, opacity) {
    const ratio = devicePixelRatio, [px, py] = projection(), [sx, sy] = scales()
    const [across, down] = [width - left - right, height - top - bottom].map(length => Math.round(ratio * length))
    if (image?.width != across || image?.height != down) image = new ImageData(across, down)
    const placing = [px(0) - left, py(0) - top, sx, -sy].map(length => ratio * length)
    stipple(image, points, placing, colour, Math.round(size * ratio), opacity)
    pen.putImageData(image, Math.round(ratio * left), Math.round(ratio * top))
  }

  function drawTarget() {
    if (isStippled(target)) drawStipples(back, target, "#d5dae0", 5, 0.8)
    else drawCloud(back, target, model.scene.length > 1 ? "#b9c1ca" : "#d5dae0", 4)
  }

  // The more particles there are, the fainter each one is.
  function drawParticles() {
    if (isStippled(shown)) drawStipples(front, shown, model.colour, 2, 0.9 * (2 * MOST_DISCS / shown.length) ** 0.5)
    else drawCloud(front, shown, model.colour, 2.25)
  }

  function drawCloud(pen, points, colour, radius) {
    const stride = 2 * model.scene.length
    withinAxes(pen, (px, py) => {
      Object.assign(pen, { fillStyle: colour, strokeStyle: colour, lineWidth: 1 })  // a wider line is far slower
      if (stride > 2) pen.globalAlpha = 0.55
      for (let first = 0; first < points.length; first += stride) {
        pen.beginPath()
        if (stride == 2) pen.arc(px(points[first]), py(points[first + 1]), radius, 0, 2 * Math.PI)
        else for (let at = first; at < first + stride; at += 2) pen.lineTo(px(points[at]), py(points[at + 1]))
        stride == 2 ? pen.fill() : pen.stroke()
      }
    })
  }

  // Each arrow is the x and y of its tail, then of its tip.
  function drawArrows(arrows) {
    withinAxes(back, (px, py) => {
      Object.assign(back, { strokeStyle: "#7d8a97", lineWidth: 0.8 })
      for (let at = 0; at < arrows.length; at += 4) {
        const x = px(arrows[at + 2]), y = py(arrows[at + 3])
        const dx = px(arrows[at]) - x, dy = py(arrows[at + 1]) - y
        back.beginPath()
        for (const [along, across] of [[1, 0], [0.3, 0.17], [0.3, -0.17]]) {
          back.moveTo(x, y)
          back.lineTo(x + along * dx - across * dy, y + along * dy + across * dx)
        }
        back.stroke()
      }
    })
  }

  // The target goes in once the labels have their room, and the grid goes behind it.
  function drawBackdrop() {
    const [sx, sy] = scales(), across = width - left - right, down = height - top - bottom
    const ys = ticks(view.y - down / sy / 2, view.y + down / sy / 2, down / 45)
    const xs = ticks(view.x - across / sx / 2, view.x + across / sx / 2, across / 45)
    const widest = marks => Math.max(0, ...marks.map(([, text]) => back.measureText(text).width))
    Object.assign(back, { font: FONT, textBaseline: "middle" })
    if (widest(ys) + 22 > left && left < width / 2) {
      left += 8
      return drawBackdrop()
    }
    const [px, py] = projection(), every = Math.ceil((widest(xs) + 8) * xs.length / across)
    drawTarget()
    Object.assign(back, { fillStyle: "#eceff2", globalCompositeOperation: "destination-over" })
    for (const [x] of xs) back.fillRect(Math.round(px(x)), top, 1, down)
    for (const [y] of ys) back.fillRect(left, Math.round(py(y)), across, 1)
    Object.assign(back, { fillStyle: INK, textAlign: "right", globalCompositeOperation: "source-over" })
    for (const [y, text] of ys) back.fillText(text, left - 5, Math.max(py(y), 6))
    back.textAlign = "center"
    xs.forEach(([x, text], at) => {
      const fits = px(x) + back.measureText(text).width / 2 < width
      if (at % every == 0 && fits) back.fillText(text, px(x), height - bottom + 10)
    })
    back.fillText(model.scene.x, left + across / 2, height - 7, across)
    back.save()
    back.rotate(-Math.PI / 2)
    back.fillText(model.scene.y, -top - down / 2, 7, down)
    back.restore()
  }

  // Take in whatever the server has sent. Particles glide to their new places in about the time
  // that a step takes, so the picture moves smoothly however slow the steps are.
  function receive(now) {
    const afresh = sources.target !== model.target || sources.scene !== model.scene
    stale ||= afresh || sources.arrows !== model.arrows
    if (afresh) [target, view, goal, follows, left] = [floats(model.target), null, null, true, 40]
    if (afresh || sources.particles !== model.particles) {
      to = floats(model.particles)
      from = afresh || shown.length != to.length ? to : shown.slice()
      const longest = isStippled(to) ? LONGEST_STIPPLED_GLIDE : LONGEST_GLIDE
      glide = Math.min(0.7 * glide + 0.3 * 1.5 * (now - arrived), longest)
      arrived = now
      aim()
    }
    sources = { scene: model.scene, target: model.target, particles: model.particles, arrows: model.arrows }
  }

  // The view moves only when the particles leave it, or when they have drawn well together.
  function aim() {
    const needed = boxAround(target, to)
    if (!goal || !holds(goal, needed) || !holds(scaled(needed, 1.4), goal)) goal = scaled(needed, 1.14)
    view ??= goal
  }

  function approach() {
    const near = holds(scaled(goal, 1.01), view) && holds(scaled(view, 1.01), goal)
    const between = key => [key, view[key] + 0.25 * (goal[key] - view[key])]
    view = near ? goal : Object.fromEntries(Object.keys(goal).map(between))
    stale = true
  }

  function glided(share) {
    if (midway.length != to.length) midway = new Float64Array(to.length)
    for (let at = 0; at < to.length; at++) midway[at] = from[at] + share * (to[at] - from[at])
    return midway
  }

  function paint(now) {
    scheduled = false
    receive(now)
    const drawable = target.length > 0 && width > 2 * left
    if (drawable && follows && view !== goal) approach()
    const share = from === to ? 1 : Math.min((now - arrived + 16) / glide, 1)
    shown = share == 1 ? to : glided(share)
    if (stale) back.clearRect(0, 0, width, height)
    front.clearRect(0, 0, width, height)
    if (drawable && stale) {
      drawBackdrop()
      drawArrows(floats(model.arrows))
    }
    stale = false
    if (drawable) drawParticles()
    if (drawable && (share < 1 || (follows && view !== goal))) schedule()
  }

  function schedule() {
    if (!scheduled) requestAnimationFrame(paint)
    scheduled = true
  }

  // Zoom by `factor`, and move the centre by so many pixels.
  function steer(factor, dx = 0, dy = 0) {
    if (!target.length) return
    const [sx, sy] = scales()
    view = scaled({ ...view, x: view.x + dx / sx, y: view.y - dy / sy }, factor)
    follows = false
    stale = true
    schedule()
  }
  function follow() {
    follows = true
    schedule()
  }

  const surface = front.canvas
  surface.setAttribute("role", "img")
  surface.setAttribute("aria-label", `The particles of ${model.lane.toUpperCase()}`)
  surface.onpointerdown = event => surface.setPointerCapture(event.pointerId)
  surface.onpointermove = event => { if (event.buttons) steer(1, -event.movementX, -event.movementY) }
  surface.ondblclick = follow
  surface.onwheel = event => {
    event.preventDefault()
    const factor = Math.exp(Math.max(-0.4, Math.min(event.deltaY / 400, 0.4)))
    const dx = event.offsetX - (left + width - right) / 2, dy = event.offsetY - (top + height - bottom) / 2
    steer(factor, (1 - factor) * dx, (1 - factor) * dy)
  }
  for (const [textContent, title, onclick] of [
    ["+", "Zoom in", () => steer(2 / 3)],
    ["−", "Zoom out", () => steer(3 / 2)],
    ["⌂", "Follow the particles", follow],
  ]) tools.append(element("button", { textContent, title, ariaLabel: title, onclick }))

  new ResizeObserver(() => {
    [width, height, stale] = [root.clientWidth, root.clientHeight, true]
    for (const pen of [back, front]) {
      Object.assign(pen.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio })
      pen.scale(devicePixelRatio, devicePixelRatio)
    }
    schedule()
  }).observe(root)
  model.on(["scene", "target", "particles", "arrows"], schedule)
  el.append(root)
}
