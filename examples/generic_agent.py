"""An agent's shell tool, reported to Countersign: python3 generic_agent.py 'git status'"""

import json
import sys
from subprocess import call, check_output
from uuid import uuid4


def report(event: str, **result: int) -> dict[str, str]:
    message = json.dumps({"hook_event_name": event, "session_id": "demo", **tool, **result})
    return dict(json.loads(check_output(["countersign", "hook", "generic"], input=message.encode()) or "{}"))


tool = {"tool_use_id": str(uuid4()), "tool_name": "shell", "tool_input": {"command": sys.argv[1]}}
if (answer := report("start")).get("decision") == "deny":
    sys.exit(answer["reason"])
report("finish", exit_code=call(sys.argv[1], shell=True))
