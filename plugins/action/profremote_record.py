"""Takes one step of a recording."""

import sys
from pathlib import Path

# The package beside these plugins, whatever other copy is installed.
_ROOT = next(up for up in Path(__file__).resolve().parents if (up / "plugins").is_dir())
sys.path.insert(0, str(_ROOT))
from profremote.fleet.plays import ending, plan
from profremote.fleet.plays.recording import Recording, take_step
from profremote.fleet.plays.task import Json, Task, warm_up

sys.path.remove(str(_ROOT))
warm_up()

_STEPS = ["plan", "open", *(name for name in vars(Recording) if name[0] != "_"), "close"]


class ActionModule(Task):
    ARGUMENTS = {
        "step": {"type": "str", "required": True, "choices": _STEPS},
        "own_tasks": {"type": "bool", "default": False},
        "round": {"type": "int", "default": 1},
        "job": {"type": "str", "default": "workload", "choices": ["workload", "recorder"]},
        "cause": {"type": "str", "default": "A task failed."},
    }

    def act(self, arguments: Json) -> Json:
        match arguments["step"]:
            case "plan":
                return plan.check_options(self, arguments["own_tasks"])
            case "open":
                return plan.open_run(self)
            case "close":
                return ending.close_runs(self)
        return take_step(self, arguments)
