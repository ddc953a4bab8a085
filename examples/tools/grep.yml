description: Keeps the lines that match a regular expression.
command: [grep, --line-buffered, -E, --, "{{pattern}}"]
inputs:
  pattern: {description: An extended regular expression.}
stdin: {port: lines, type: text}
stdout: {port: matches, type: text}
exit_codes: {1: OK} # no line matched
