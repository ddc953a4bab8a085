# Adds the image of this folder to the chart, as a pool.
pools:
  python:
    image: actionmesh-python:latest
    args: [worker, --tools, /app]
