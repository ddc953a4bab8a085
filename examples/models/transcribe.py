"""Speech in, text out, from Whisper on the CPU."""

import os
from collections.abc import AsyncIterator
from typing import Annotated, Any

import numpy as np
from transformers import WhisperForConditionalGeneration, WhisperProcessor

import actionmesh as am

MODEL = os.environ.get("SPEECH_MODEL", "openai/whisper-tiny")
RATE = 16_000
SAMPLE_BYTES = 2
# Whisper hears 30 seconds at a time. A longer recording is cut at the quietest moment of a window's last 5 seconds.
WINDOW = 30 * RATE
SEARCHED = 5 * RATE
MOMENT = RATE // 10

Samples = np.typing.NDArray[np.float32]


class Transcriber:
    def __enter__(self) -> None:
        self.processor: Any = WhisperProcessor.from_pretrained(MODEL)
        self.model: Any = WhisperForConditionalGeneration.from_pretrained(MODEL)

    def __exit__(self, *exc: object) -> None:
        del self.model

    @am.action(slots=4, lines=["output"])
    async def transcribe(self, audio: Annotated[am.Reader[bytes], am.Port(type="audio/pcm")]) -> AsyncIterator[str]:
        """Streams the text of speech, while more of it arrives.

        Args:
            audio: One channel of 16-bit little-endian samples at 16 kHz, in pieces of any size.
        """
        pending = bytearray()
        async for piece in audio:
            pending += piece
            while len(pending) >= WINDOW * SAMPLE_BYTES:
                window = samples_of(pending[: WINDOW * SAMPLE_BYTES])
                end = quietest_end(window)
                del pending[: end * SAMPLE_BYTES]
                yield await self.recognize(window[:end])
        if len(pending) % SAMPLE_BYTES:
            raise am.Error("INVALID_ARGUMENT", "the audio ends within a sample")
        if pending:
            yield await self.recognize(samples_of(pending))

    @am.batched(max_size=4, max_wait=0.01)
    def recognize(self, windows: list[Samples]) -> list[str]:
        features = self.processor(windows, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True)
        tokens = self.model.generate(**features, task="transcribe")
        return [text.strip() for text in self.processor.batch_decode(tokens, skip_special_tokens=True)]


def samples_of(data: bytearray) -> Samples:
    return np.frombuffer(data, "<i2").astype(np.float32) / 32768


def quietest_end(window: Samples) -> int:
    loudness = np.abs(window[-SEARCHED:]).reshape(-1, MOMENT).sum(axis=1)
    return WINDOW - SEARCHED + int(loudness.argmin()) * MOMENT + MOMENT // 2


if __name__ == "__main__":
    am.run(Transcriber())
