"""Versioned safetensors files: checkpoints, training state and style codes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from core.errors import StylepressError, first_line


def check_version(path: Path, found: object, supported: int) -> None:
    if not isinstance(found, int) or found > supported:
        raise StylepressError(
            f"{path} has format version {found}, and this Stylepress reads up to {supported}; "
            "upgrade Stylepress"
        )


@dataclass(frozen=True)
class TensorFormat:
    kind: str
    version: int

    def metadata(self, **details: Any) -> dict[str, str]:
        # One key, because safetensors writes several in random order.
        return {
            "stylepress": json.dumps({"kind": self.kind, "format_version": self.version} | details)
        }

    def read(self, path: Path, framework: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The file's tensors, and the details that `metadata` was given."""
        try:
            with safe_open(path, framework) as file:
                details = json.loads((file.metadata() or {}).get("stylepress", "{}"))
                if details.get("kind") != self.kind:
                    found = (
                        f"a {details['kind']}" if "kind" in details else "another program's file"
                    )
                    raise StylepressError(f"{path} is {found}; give a Stylepress {self.kind}")
                check_version(path, details.get("format_version"), self.version)
                return {key: file.get_tensor(key) for key in file.keys()}, details  # noqa: SIM118
        except (SafetensorError, OSError, ValueError) as error:
            raise StylepressError(
                f"{path} is truncated or is not a {self.kind} ({first_line(error)}); "
                "copy or create it again"
            ) from error
