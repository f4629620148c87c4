"""Shows each of `messages` as a warning. No built-in task can do that."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        # Ansible shows equal warnings only once, so each names its host.
        host = (task_vars or {})["inventory_hostname"]
        result["warnings"] = [f"{host}: {message}" for message in self._task.args["messages"]]
        return result
