"""The versions of the rules, and the names in those that are disclosed, by docs/format.md."""

from typing import Any

from independent.wire import fields, require

RULES_WRITTEN = 26


class Rules:
    def __init__(self) -> None:
        self.versions: dict[int, list[str] | None] = {}
        self.opened: dict[int, dict[int, Any]] = {}

    def disclose(self, sequence: int, act: bytes) -> None:  # rule 12
        require(RULES_WRITTEN in fields(act), "disclosure_false")
        self.opened[sequence] = fields(fields(act)[RULES_WRITTEN], 4)

    def publish(self, version: int, parts: int, sequence: int) -> None:  # rule 8
        require(version > max(self.versions, default=0) and parts > 0, "record_invalid")
        for place, text in self.opened.items():
            require(
                (text[1], text[3], place + parts - text[2] + 1) == (version, parts, sequence),
                "record_invalid",
            )
        names = [fields(rule)[1].decode() for text in self.opened.values() for rule in text.get(4, [])]
        self.versions[version] = names if len(self.opened) == parts else None
        self.opened = {}
