export function render({ model, el }) {
  const line = document.createElement("div")
  line.className = `text ${model.role}`
  if (["status", "alert"].includes(model.role)) line.setAttribute("role", model.role)
  const show = () => { line.textContent = model.text }
  model.on("text", show)
  show()
  el.append(line)
}
