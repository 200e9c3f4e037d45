"""What `--privacy` changes at a live site: its intake, and the terms that its releases rest on."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from saddlenet._data.rules.schema import Schema
from saddlenet._engine.intake import Intake
from saddlenet._live.config import Config
from saddlenet._privacy import field


def release_terms(config: Config) -> dict[str, Any] | None:
    schema = Schema.from_json(config.columns) if config.columns else None
    return field.release_terms(config.privacy, config.site, schema, config.clock)


def open_intakes(config: Config, folder: Path, models: int, resources: ExitStack) -> list[Intake]:
    """One for each of the site's engines."""
    schema = Schema.from_json(config.columns) if config.columns else None
    shared = config.privacy, [config.method.program()] * models, config.method.agents
    return field.open_intakes(*shared, folder, config.site, schema, config.clock, resources)
