// A file past the limit is never sent: so large a message would close the websocket.
export function render({ model, el }) {
  const input = Object.assign(document.createElement("input"), { type: "file", hidden: true })
  const button = Object.assign(document.createElement("button"), { textContent: "Upload…" })
  input.setAttribute("aria-label", model.purpose)
  button.className = "file"
  button.title = model.purpose
  button.onclick = () => input.click()
  input.onchange = () => {
    const [file] = input.files
    const reader = new FileReader()
    reader.onloadend = () => {
      const base64 = (reader.result ?? "").split("base64,")[1] ?? ""
      model.send_msg({ name: file.name, size: file.size, base64 })
      input.value = ""  // so that the same file can be chosen again
    }
    reader.readAsDataURL(file.size > model.max_bytes ? new Blob() : file)
  }
  const lock = () => { button.disabled = input.disabled = model.disabled }
  model.on("disabled", lock)
  lock()
  el.append(button, input)
}
