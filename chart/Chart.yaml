apiVersion: v2
name: actionmesh
description: Typed, streaming actions on pools of workers over NATS
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
