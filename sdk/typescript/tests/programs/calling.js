// A page that only calls, whose size is tested.

import { connect } from "actionmesh";

const mesh = await connect(location.origin);
for await (const token of mesh.stream("chat", { prompt: "Hi" })) document.body.append(token);
