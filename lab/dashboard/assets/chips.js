const element = (tag, properties) => Object.assign(document.createElement(tag), properties)

export function render({ model, el }) {
  const list = el.appendChild(element("div", { className: "chip-row" }))
  let shown = new Map()

  const chip = ({ text, swatch, key, value, choices, idle }) => {
    const send = (action, value) => model.send_msg({ key, action, value })
    const made = element("span", { className: `chip ${key ? "live" : ""} ${idle ? "idle" : ""}` })
    if (swatch) made.appendChild(element("i")).style.background = swatch
    made.append(element(key ? "button" : "span", { textContent: text, onclick: key ? () => send("pick") : null }))
    if (value === undefined) return made
    const box = choices ? element("select") : element("input", { type: "number", step: "any" })
    for (const choice of choices ?? []) box.append(new Option(choice, choice))
    Object.assign(box, { value, ariaLabel: text })
    box.onchange = () => {
      if (choices) send("set", box.value)
      else if (Number.isFinite(box.valueAsNumber)) send("set", box.valueAsNumber)
      else box.value = value
    }
    const cross = { textContent: "×", className: "cross", ariaLabel: `Remove ${text}` }
    made.append(box, element("button", { ...cross, onclick: () => send("remove") }))
    return made
  }

  // A chip that has not changed stays in place, with its focus and whatever is being typed in it.
  const show = () => {
    const names = model.items.map(item => JSON.stringify(item))
    const next = new Map(names.map((name, at) => [name, shown.get(name) ?? chip(model.items[at])]))
    for (const [name, old] of shown) if (!next.has(name)) old.remove()
    shown = next
    ;[...shown.values()].forEach((made, at) => {
      if (list.children[at] != made) list.insertBefore(made, list.children[at] ?? null)
    })
  }
  model.on("items", show)
  window.addEventListener("lab-disconnected", () => { list.inert = true })
  show()
}
