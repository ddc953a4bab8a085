openai: {url: "http://127.0.0.1:8001/v1", model: SmolLM2-135M-Instruct}
slots: 4
resumable: true
