description: Compresses a stream of bytes.
command: [gzip, -c, "-{{level}}"]
inputs:
  level: {type: integer, default: 6, description: "1 is the fastest, 9 the smallest."}
stdin: data
stdout: {port: compressed, type: application/gzip}
