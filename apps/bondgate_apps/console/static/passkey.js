// Runs the WebAuthn ceremony that a form describes, and posts the authenticator's answer with that form.

const form = document.querySelector("form[data-passkey]");
const problem = document.getElementById("problem");
const ANSWER_FIELDS = ["clientDataJSON", "attestationObject", "authenticatorData", "signature"];

const decode = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
const encode = (bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_");

function options() {
  const publicKey = JSON.parse(form.dataset.options);
  publicKey.challenge = decode(publicKey.challenge);
  for (const each of [publicKey.user ?? [], publicKey.allowCredentials ?? []].flat()) each.id = decode(each.id);
  return { publicKey };
}

function post(credential) {
  const fields = [["id", credential.rawId], ...ANSWER_FIELDS.map((name) => [name, credential.response[name]])];
  for (const [name, bytes] of fields.filter(([, bytes]) => bytes)) {
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value: encode(bytes) }));
  }
  form.submit();
}

function explain(error) {
  if (!window.PublicKeyCredential) return "This browser cannot use passkeys here. Open the page in an up-to-date browser.";
  if (error.name === "SecurityError") return "Passkeys do not work at this address. Use the one that you were given.";
  return "Your passkey was not used, so nothing has happened. You can try again.";
}

let isRunning = false;

async function run() {
  if (isRunning) return;
  isRunning = true;
  problem.hidden = true;
  try {
    post(await navigator.credentials[form.dataset.passkey](options()));
  } catch (error) {
    problem.textContent = explain(error);
    problem.hidden = false;
    isRunning = false;
  }
}

if (form) {
  const button = form.querySelector("button[type=button]");
  button.addEventListener("click", run);
  button.disabled = false; // Until now a press would have been lost.
  button.focus();
  if ("atOnce" in form.dataset) run();
}
// A page that Back brings out of the browser's cache has a used challenge.
addEventListener("pageshow", (event) => event.persisted && form && location.reload());
