import io
import shutil
import subprocess
import wave

import numpy as np
import pytest
from transcribe import RATE, Transcriber


def speak(text):
    spoken = subprocess.run(
        ["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", text], capture_output=True, check=True
    )
    with wave.open(io.BytesIO(spoken.stdout)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        times = np.arange(0, len(samples), file.getframerate() / RATE)
    return np.interp(times, np.arange(len(samples)), samples).astype("<i2").tobytes()


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="it needs the program espeak-ng")
@pytest.mark.asyncio
async def test_text_comes_while_the_audio_is_open(mesh):
    await mesh.serve(Transcriber())
    async with mesh.start("transcribe") as call:
        texts = call.output("output")
        await call.input("audio").put(speak("Thank you for listening.").ljust(60 * RATE, b"\0"))
        assert "Thank you for listening" in await anext(texts)
        await call.input("audio").put(speak("This is a test of speech recognition."))
        await call.input("audio").close()
        assert "speech recognition" in await anext(texts)
