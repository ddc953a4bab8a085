// The types that let the compiler check calls. `actionmesh types --lang ts` writes an Actions for a mesh.

import type { Source } from "./streams.js";
import type { Untyped } from "./values.js";

/** The ports of one action, each with the type of one value. */
export interface Contract {
  inputs: object;
  inputStreams: object;
  outputs: object;
  outputStreams: object;
}

/** Contracts by the names of their actions. */
export type Actions = Record<string, Contract>;

type AnyPorts = Record<string, Untyped>;

/** Lets any call compile. */
export type AnyActions = Record<string, Record<keyof Contract, AnyPorts>>;

/** Typed, unless C is that of AnyActions. */
type IfTyped<C extends Contract, Typed, Otherwise> = string extends keyof C["inputs"] ? Otherwise : Typed;

type Sources<Streams> = { [Port in keyof Streams]: Source<Required<Streams>[Port]> };
type Arrays<Streams> = { [Port in keyof Streams]: Streams[Port][] };
type OrNothing<Ports> = keyof Ports extends never ? Record<string, never> : Ports;

export type Inputs<C extends Contract> = IfTyped<C, OrNothing<C["inputs"] & Sources<C["inputStreams"]>>, object>;
export type Outputs<C extends Contract> = IfTyped<C, C["outputs"] & Arrays<C["outputStreams"]>, AnyPorts>;

/** The inputs may be left out if none is required. */
export type Arguments<C extends Contract, Options> =
  Record<never, never> extends Inputs<C>
    ? [inputs?: Inputs<C>, options?: Options]
    : [inputs: Inputs<C>, options?: Options];

export type InputValues<C extends Contract> = Required<C["inputs"] & C["inputStreams"]>;
export type OutputValues<C extends Contract> = Required<C["outputs"] & C["outputStreams"]>;

/** The ports that `stream` chooses from when it is given none. */
export type DefaultPort<C extends Contract> = keyof OutputValues<C> &
  (keyof C["outputStreams"] extends never ? keyof C["outputs"] : keyof C["outputStreams"]);
