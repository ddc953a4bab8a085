// Runs on the audio thread, and posts the microphone's samples in frames of 16-bit integers.

const SAMPLES = 640; // 40 ms

class Capture extends AudioWorkletProcessor {
  frame = new Int16Array(SAMPLES);
  filled = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.frame[this.filled++] = Math.max(-1, Math.min(1, sample)) * 32767;
      if (this.filled === SAMPLES) {
        this.port.postMessage(this.frame);
        this.filled = 0;
      }
    }
    return true;
  }
}

registerProcessor("capture", Capture);
