import { connect } from "actionmesh";

const $ = (id) => document.getElementById(id);

async function credential() {
  const response = await fetch("token", { method: "POST" });
  if (!response.ok) throw new Error(`the backend answered ${response.status}`);
  return response.text();
}

/** Returns the microphone's frames as a stream, which ends when Stop is pressed. Cancelling it frees the microphone. */
async function microphone() {
  const media = await navigator.mediaDevices.getUserMedia({ audio: true });
  const audio = new AudioContext({ sampleRate: 16000 });
  await audio.audioWorklet.addModule("capture.js");
  const capture = new AudioWorkletNode(audio, "capture", { numberOfOutputs: 0 });
  audio.createMediaStreamSource(media).connect(capture);
  const release = () => {
    capture.port.onmessage = null;
    $("stop").disabled = true;
    for (const track of media.getTracks()) track.stop();
    audio.close();
  };
  return new ReadableStream({
    start(frames) {
      capture.port.onmessage = ({ data }) => frames.enqueue(data);
      $("stop").disabled = false;
      $("stop").onclick = () => {
        release();
        frames.close();
      };
    },
    cancel: release,
  });
}

async function listen(mesh) {
  $("heard").textContent = "";
  const call = mesh.start("listen", { audio: await microphone() });
  for await (const text of call.output("text")) $("heard").append(text);
  const { seconds } = await call.wait();
  return `Heard ${seconds.toFixed(1)} s.`;
}

async function ask(mesh, prompt) {
  sessionStorage.setItem("answer", await mesh.submit("chat", { prompt }));
  return showAnswer(mesh);
}

async function showAnswer(mesh) {
  $("answer").textContent = "";
  for await (const word of mesh.attach(sessionStorage.getItem("answer")).output("text")) $("answer").append(word);
  return "The answer is complete.";
}

/** Keeps a button disabled while some work runs, and shows how that has ended. */
async function during(button, status, work) {
  $(button).disabled = true;
  $(status).textContent = "Working…";
  $(status).textContent = await work.catch((error) => `It failed: ${error.message}`);
  $(button).disabled = false;
}

try {
  const mesh = await connect("mesh", { credential });
  $("listen").disabled = false;
  $("listen").onclick = () => during("listen", "listening", listen(mesh));
  $("send").disabled = false;
  $("chat").onsubmit = (event) => {
    event.preventDefault();
    during("send", "chatting", ask(mesh, $("prompt").value));
  };
  if (sessionStorage.getItem("answer")) during("send", "chatting", showAnswer(mesh));
} catch (error) {
  $("listening").textContent = `There is no connection: ${error.message}`;
}
