tool_path: [tools]
