// The form is sent without leaving the page. So when it is refused all that was typed is still
// there, even a secret, which the server never sends back.

const form = document.getElementById("act");
const summary = document.getElementById("problem-");

function showProblems(page) {
  for (const problem of form.querySelectorAll(".problem")) {
    problem.textContent = page.getElementById(problem.id)?.textContent ?? "";
    const input = document.getElementById(problem.id.replace("problem", "input"));
    input?.setAttribute("aria-invalid", problem.textContent !== "");
  }
  // A refusal that is no form, such as that of an inspector that has restarted.
  summary.textContent ||= (page.querySelector("#error p") ?? page.body).textContent;
  const first = form.querySelector("[aria-invalid=true]");
  (first?.querySelector("input") ?? first)?.focus();
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  try {
    const body = new URLSearchParams(new FormData(form));
    const response = await fetch(location.pathname, { method: "POST", body });
    if (response.redirected) return location.replace(response.url);
    showProblems(new DOMParser().parseFromString(await response.text(), "text/html"));
  } catch {
    summary.textContent = "The inspector did not reply. It is safe to send this form again.";
  }
  form.ariaBusy = null;
});

// Whoever fills in a question's field means to answer it.
form.addEventListener("input", ({ target }) => {
  if (target.closest(".verb")) return;
  const answer = target.closest(".question-form")?.querySelector(".verb input");
  if (answer) answer.checked = true;
});
