const element = (tag, properties) => Object.assign(document.createElement(tag), properties)

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag)
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value)
  return made
}

const points = curve => curve.map((height, at) => `${at / (curve.length - 1)},${1 - height}`)

function picture(item) {
  const svg = shape("svg", { viewBox: "0 -0.04 1 1.08", preserveAspectRatio: "none" })
  const fans = ["plain", "given"].filter(name => item[name])
  for (const name of fans) {
    const [foot, , top] = item[name].map(points)
    svg.append(shape("polygon", { class: name, points: [...foot, ...top.reverse()].join(" ") }))
  }
  for (const name of fans) svg.append(shape("polyline", { class: name, points: points(item[name][1]).join(" ") }))
  return svg
}

export function render({ model, el }) {
  const grid = el.appendChild(element("div", { className: "tiles" }))
  const show = () => {
    // The buttons are kept, so that the one in focus stays so.
    while (grid.children.length > model.items.length) grid.lastChild.remove()
    model.items.forEach((item, at) => {
      const button = grid.children[at] ?? grid.appendChild(element("button"))
      const { series, column, title, chosen, pinned, move } = item
      Object.assign(button, { title, ariaPressed: chosen, onclick: () => model.send_msg({ series, column }) })
      const name = element("b", { textContent: title, className: pinned ? "pinned" : "" })
      button.replaceChildren(name, picture(item), element("small", { textContent: move }))
    })
  }
  model.on("items", show)
  window.addEventListener("lab-disconnected", () => { grid.inert = true })
  show()
}
