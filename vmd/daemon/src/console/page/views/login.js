import { el } from "../dom.js";
import { failure } from "../parts.js";

/** @param {string | undefined} problem @param {(secret: string) => void} onSubmit */
export function loginForm(problem, onSubmit) {
  const input = el("input", {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "off",
    placeholder: "vmd_…",
  });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    onSubmit(input.value.trim().replace(/^.*#token=/, ""));
  };
  return el(
    "main",
    { class: "login" },
    el(
      "form",
      { onsubmit },
      el("img", { src: "icon.svg", alt: "" }),
      el("h1", {}, "Sign in to vmd"),
      el(
        "p",
        { class: "quiet" },
        "Run ",
        el("code", {}, "vmd console"),
        " on the host for a link that signs you in, or paste a token.",
      ),
      problem && failure(problem),
      el("label", {}, "Token", input),
      el("button", { class: "primary" }, "Sign in"),
    ),
  );
}
