"""Write, serve and call typed, streaming actions on an actionmesh."""

from . import blocking
from ._action import ActionOptions, action
from ._agent import Agent
from ._annotations import Header, Port
from ._batch import batched
from ._call import Call
from ._context import Context, Identity, context
from ._durable import Attachment, Event, Status, Step
from ._errors import Code, Error
from ._logs import Progress
from ._mesh import ConnectOptions, Mesh, connect
from ._options import CallOptions, SubmitOptions
from ._run import run
from ._schema import PortSchema, Schema
from ._streams import Reader, Writer
from ._tokens import issue_token
from ._values import Chunk
from ._worker import ServeOptions, Worker
from ._workspace import Workspace, WorkspaceConfig

__all__ = [
    "ActionOptions",
    "Agent",
    "Attachment",
    "Call",
    "CallOptions",
    "Chunk",
    "Code",
    "ConnectOptions",
    "Context",
    "Error",
    "Event",
    "Header",
    "Identity",
    "Mesh",
    "Port",
    "PortSchema",
    "Progress",
    "Reader",
    "Schema",
    "ServeOptions",
    "Status",
    "Step",
    "SubmitOptions",
    "Worker",
    "Workspace",
    "WorkspaceConfig",
    "Writer",
    "action",
    "batched",
    "blocking",
    "connect",
    "context",
    "issue_token",
    "run",
]
