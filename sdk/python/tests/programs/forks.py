"""Uses a mesh as a server does that forks its workers after loading the application."""

import os
import sys

import actionmesh as am

mesh = am.blocking.connect(sys.argv[1])
mesh.call("upper", {"text": "warm"})
child = os.fork()
if child:
    os.waitpid(child, 0)
print(mesh.call("upper", {"text": "parent" if child else "child"})["result"], flush=True)
