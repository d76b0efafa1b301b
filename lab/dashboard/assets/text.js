const DISCONNECTED = "The server has stopped, or the connection to it is lost. Start it again, and reload this page."

export function render({ model, el }) {
  const line = document.createElement("div")
  line.className = `text ${model.role}`
  if (["status", "alert", "note"].includes(model.role)) line.setAttribute("role", model.role)
  const show = () => { line.textContent = model.text }
  model.on("text", show)
  window.addEventListener("lab-disconnected", () => {
    line.textContent = { status: "Disconnected.", alert: DISCONNECTED }[model.role] ?? model.text
  })
  show()
  el.append(line)
}
