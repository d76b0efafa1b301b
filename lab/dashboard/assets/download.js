export function render({ model, el }) {
  const button = Object.assign(document.createElement("button"), { className: "file wide" })
  const fault = Object.assign(document.createElement("div"), { className: "text alert" })
  fault.setAttribute("role", "alert")
  const isPage = model.filename.endsWith(".html")
  let waiting = false, tab = null
  const show = () => {
    button.textContent = waiting ? "Preparing…" : model.label
    button.disabled = !model.ticket
  }
  button.onclick = () => {
    if (waiting) return
    // A browser lets a tab open only during the click, so it opens now and is filled later.
    tab = isPage ? window.open() : null
    tab?.document.body.append("Preparing…")
    waiting = true
    fault.textContent = ""
    show()
    model.send_msg({ ticket: model.ticket })
  }
  model.on("msg:custom", ({ base64, error }) => {
    waiting = false
    show()
    if (error) {
      tab?.close()
      fault.textContent = error
      return
    }
    const text = atob(base64), bytes = new Uint8Array(text.length)
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at)
    const href = URL.createObjectURL(new Blob([bytes], { type: isPage ? "text/html" : "" }))
    if (tab && !tab.closed) tab.location = href
    else Object.assign(document.createElement("a"), { href, download: model.filename }).click()
  })
  model.on("ticket", show)
  window.addEventListener("lab-disconnected", () => { button.disabled = true })
  show()
  el.append(button, fault)
}
