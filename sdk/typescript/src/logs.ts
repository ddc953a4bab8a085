// Log records and progress, as they travel on a call's log port.

export const LEVELS = { debug: -4, info: 0, warning: 4, error: 8, critical: 12 } as const;

export type Level = keyof typeof LEVELS;

/** What a handler has logged. The action may be a nested one. */
export interface LogRecord {
  level: Level;
  message: string;
  action: string;
  time: Date;
  attributes: Record<string, string>;
}

/** How far a handler has come. The total is 0 if it is unknown, and the action may be a nested one. */
export interface Progress {
  done: number;
  total: number;
  message: string;
  action: string;
}

export function readLog(message: string, timeNs: number, all: Record<string, string>): LogRecord | Progress {
  const { level = "", action = "", ...attributes } = all;
  if (all.channel === "progress")
    return { done: Number(all.done ?? 0), total: Number(all.total ?? 0), message, action };
  const known = Object.hasOwn(LEVELS, level) ? (level as Level) : "info";
  return { level: known, message, action, time: new Date(timeNs / 1e6), attributes };
}
