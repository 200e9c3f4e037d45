"""What `--privacy` changes at a live site: its intake, and the terms that its releases rest on."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from saddlenet._base.errors import InputError
from saddlenet._data.rules.schema import Schema
from saddlenet._live.config import Config
from saddlenet._live.transport.terms import shared_terms
from saddlenet._privacy.field import FieldReleases
from saddlenet._privacy.journal import Journal, require_same_terms
from saddlenet._privacy.refusals import require_private

# A release outlives a change in these, since they only say how it is learned from.
_LEARNING = ("algorithm", "loss", "domain", "constants", "message fields", "compression")


def release_terms(config: Config) -> dict[str, Any] | None:
    if not config.privacy:
        return None
    terms = {"site": config.site} | shared_terms(config, config.method.program())
    # These would move rows to other rounds, and so into a second release.
    terms |= {"time zone": config.clock.timezone, "date format": config.clock.date_format}
    return {name: value for name, value in terms.items() if name not in _LEARNING and value}


def open_intakes(
    config: Config, folder: Path, models: int, resources: ExitStack
) -> list[FieldReleases]:
    """One for each of the site's engines, or none without privacy."""
    terms, program = release_terms(config), config.method.program()
    is_public = bool(config.columns) and Schema.from_json(config.columns).public
    if is_public != bool(config.privacy):
        raise InputError(
            "This config's privacy settings are incomplete. Run `saddlenet deploy` again."
        )
    if terms is None:
        require_same_terms(folder, None)
        return []
    require_private(program.algorithm, program.loss)
    if len(config.privacy) != models or any(m.width != program.dimension for m in config.privacy):
        raise InputError("This config's privacy settings do not fit its columns. Deploy again.")
    journal, timed = Journal(folder, terms, resources), bool(config.clock.columns)
    return [
        FieldReleases(mechanism, program, config.method.agents, journal, model, timed)
        for model, mechanism in enumerate(config.privacy)
    ]
