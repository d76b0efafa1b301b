const element = (tag, properties) => Object.assign(document.createElement(tag), properties)

export function render({ model, el }) {
  const details = element("details", { className: "options" })
  const summary = details.appendChild(element("summary"))
  const fields = details.appendChild(element("fieldset"))
  const inputs = model.fields.map(({ name, label, hint, choices }) => {
    const input = choices ? element("select") : element("input", { placeholder: "automatic" })
    for (const choice of choices ?? []) input.append(new Option(choice || "automatic", choice))
    Object.assign(input, { id: name, onchange: () => model.send_msg({ [name]: input.value }) })
    const caption = element("label", { htmlFor: name, textContent: label })
    fields.appendChild(element("div")).append(caption, input, element("small", { textContent: hint }))
    return input
  })
  const show = () => {
    summary.textContent = `Reading options for ${model.filename}`
    details.hidden = !model.filename
    for (const input of inputs) input.value = model.typed[input.id] ?? ""
  }
  const lock = () => { fields.disabled = model.disabled }
  model.on(["filename", "typed"], show)
  model.on("needed", () => { details.open ||= model.needed })
  model.on("disabled", lock)
  show()
  lock()
  el.append(details)
}
