// Runs before the first paint, so that a page never flashes in the other theme.
if (localStorage.getItem("callboard-theme")) {
  document.documentElement.dataset.theme = localStorage.getItem("callboard-theme");
}
