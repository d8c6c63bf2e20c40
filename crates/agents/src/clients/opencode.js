// Written by `countersign setup opencode`, which replaces it. It tells Countersign's hook of each tool call.

import { spawn, spawnSync } from "node:child_process";
import { text } from "node:stream/consumers";

const hookLine = "HOOK_LINE";
const refusals = ["The user rejected permission", "The user has specified a rule"];

/**
 * @typedef {{ tool: string, sessionID: string, callID: string }} Call
 * @typedef {{ metadata?: { exit?: number | null }, isError?: boolean }} Output
 * @typedef {Call & { type: string, state?: { status: string, error?: string } }} Part
 * @typedef {{ sessionID?: string, info?: { id: string, parentID?: string }, part?: Part }} Properties
 */

/** A failure here must not reach the agent. @param {object} event @returns {Promise<string | undefined>} */
async function reasonToDeny(event) {
  try {
    const hook = spawn("/bin/sh", ["-c", hookLine], { stdio: ["pipe", "pipe", "ignore"] });
    hook.on("error", () => {});
    hook.stdin.on("error", () => {}).end(JSON.stringify(event));
    const answer = JSON.parse(await text(hook.stdout));
    return answer.decision === "deny" ? answer.reason : undefined;
  } catch {
    return undefined;
  }
}

/** OpenCode may exit before it has waited for a plugin, so this blocks. @param {object} event */
function tell(event) {
  spawnSync("/bin/sh", ["-c", hookLine], { input: JSON.stringify(event), timeout: 10_000 });
}

/** @param {{ directory: string, worktree: string }} project */
export const Countersign = async ({ directory, worktree }) => {
  /** A sub-agent's session, and the conversation that it is part of. @type {Map<string, string>} */
  const parents = new Map();
  /** The start of each call that has not ended. @type {Map<string, object>} */
  const running = new Map();

  /** @param {string} session */
  const within = (session) => ({
    session_id: parents.get(session) ?? session,
    agent_id: parents.has(session) ? session : undefined,
    cwd: directory,
    workspace: worktree === "/" ? directory : worktree,
  });
  /** @param {Call} call @param {object} result */
  const finish = ({ sessionID, callID }, result) => {
    const start = running.get(sessionID + callID);
    if (running.delete(sessionID + callID)) tell({ ...start, ...result, hook_event_name: "finish" });
  };

  return {
    /** @param {Call} call @param {{ args: unknown }} input */
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const start = { ...within(sessionID), tool_use_id: callID, tool_name: tool, tool_input: args };
      const reason = await reasonToDeny({ ...start, hook_event_name: "start" });
      if (reason) throw new Error(reason);
      running.set(sessionID + callID, start);
    },
    /** @param {Call} call @param {Output} [output] */
    "tool.execute.after": async (call, output) => {
      const exit = output?.metadata?.exit;
      finish(call, { exit_code: exit, result: output?.isError ? "failed" : exit === null ? "interrupted" : undefined });
    },
    /** @param {{ event: { type: string, properties: Properties } }} input */
    event: async ({ event: { type, properties } }) => {
      const { sessionID, info, part } = properties;
      if (type === "session.created" && info?.parentID) {
        parents.set(info.id, within(info.parentID).session_id);
      } else if (type === "session.created" && info) {
        tell({ ...within(info.id), hook_event_name: "open" });
      } else if (type === "session.idle" && sessionID && !parents.has(sessionID)) {
        tell({ ...within(sessionID), hook_event_name: "idle" });
      } else if (part?.type === "tool" && part.state?.status === "error") {
        const error = part.state.error ?? "";
        finish(part, { result: refusals.some((words) => error.startsWith(words)) ? "denied" : "failed" });
      }
    },
  };
};
