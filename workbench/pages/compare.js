// A link into a closed section opens it, and the sections around it.
function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  for (let section = target?.closest("details"); section; section = section.parentElement.closest("details")) {
    section.open = true;
  }
  target?.scrollIntoView();
}
addEventListener("hashchange", reveal);
addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && reveal());
reveal();
