export function render({ model, el }) {
  const bar = el.appendChild(document.createElement("progress"))
  const show = () => {
    bar.hidden = model.share === null
    if (model.share) bar.value = model.share
    else bar.removeAttribute("value")
  }
  model.on("share", show)
  window.addEventListener("lab-disconnected", () => { bar.hidden = true })
  show()
}
