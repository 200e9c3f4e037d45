"""The deployment that `deploy --force` finds in its folder, and what a new one keeps of it.

A checkpoint fits only the scales, clock and constants that it was learned with. So they stay, even
where a new sample or a new network would give others, unless a flag asks for a change.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from saddlenet._base.errors import InputError, warn
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.schema import Column, Schema
from saddlenet._live.config import CONFIG_NAME, Config, Link, Shared, read_config
from saddlenet._live.deploy.sample import Sample


class Earlier:
    def __init__(self, out: Path) -> None:
        self.configs: dict[str, Config] = {}
        self.folders: dict[str, Path] = {}
        for path in sorted(out.glob(f"*/{CONFIG_NAME}")):
            try:
                config = read_config(path)
            except InputError as error:
                warn(f"This config is written afresh, if its site remains. {error}")
                continue
            self.configs.setdefault(config.site, config)
            self.folders.setdefault(config.site, path.parent)
        self.links: dict[str, list[Link]] = {}  # how each site's neighbours know it
        for config in self.configs.values():
            for link in config.neighbours:
                self.links.setdefault(link.site, []).append(link)

    def __contains__(self, site: str) -> bool:
        return site in self.configs or site in self.links

    def among(self, sites: Sequence[str]) -> list[Config]:
        return [self.configs[site] for site in sites if site in self.configs]

    def addresses(self, site: str) -> list[str]:
        own = [self.configs[site].listen] if site in self.configs else []
        return [link.address for link in self.links.get(site, ())] or own

    def numbers(self, sites: Sequence[str]) -> list[int]:
        """A site keeps its number, or every config would change with one site more."""
        known = {site: config.number for site, config in self.configs.items()}
        known |= {site: links[0].number for site, links in self.links.items()}
        fresh = iter(range(max(known.values(), default=-1) + 1, 2**31))
        return [known[site] if site in known else next(fresh) for site in sites]

    def left(self, sites: Sequence[str]) -> list[str]:
        linked = {link.site for config in self.among(sites) for link in config.neighbours}
        return sorted(linked.difference(sites))


def kept_sample(sample: Sample, old: Config, flags: Mapping[str, object]) -> Sample:
    """With the old scales and clock, if it has the same columns. `flags` are those given."""
    before, schema = Schema.from_json(old.columns), sample.schema
    if sample.privacy and not old.privacy:  # the old scales came from rows that may be private
        return sample
    if sample.privacy and old.forecast and "ahead" not in flags:  # its units fit no other task
        return sample
    was, now = ([each.title for each in (s.target, *s.features)] for s in (before, schema))
    if was != now or flags.get("warmup", before.warmup) != before.warmup:
        return sample
    features = tuple(map(_scaled_as, schema.features, before.features))
    schema = dataclasses.replace(
        schema,
        target=_scaled_as(schema.target, before.target),
        features=features,
        warmup=before.warmup,
        indices=before.indices,
        rules=schema.rules if flags.keys() & {"decimal", "missing"} else before.rules,
    )
    clock = _kept_clock(sample.clock, old.clock, flags)
    rounds = old.sample_rounds if clock == old.clock else sample.rounds
    privacy = tuple(
        dataclasses.replace(old.privacy[0], spec=new.spec, feeds=new.feeds)
        for new in sample.privacy
    )
    return dataclasses.replace(
        sample, schema=schema, clock=clock, scale=old.method.scale, rounds=rounds, privacy=privacy
    )


def _scaled_as(column: Column, old: Column) -> Column:
    return dataclasses.replace(column, mean=old.mean, scale=old.scale, categories=old.categories)


def _kept_clock(clock: Clock, old: Clock, flags: Mapping[str, object]) -> Clock:
    if bool(clock.columns) != bool(old.columns):
        return clock
    if "every" in flags and (clock.length, True) != (old.length, old.binned):
        return clock
    start = clock.start if "first_time" in flags else old.start
    return dataclasses.replace(clock, start=start, every=old.every, binned=old.binned)


def kept_method(method: Shared, old: Shared) -> Shared:
    """With the old constants, if it is the same method."""
    kept = dataclasses.replace(method, constants=old.constants, horizon=old.horizon)
    same_horizon = method.horizon == old.horizon or not (method.horizon and old.horizon)
    return kept if same_horizon and dataclasses.replace(kept, agents=old.agents) == old else method


def with_own_edits(
    new: Config, old: Config, moved: set[str], flags: Mapping[str, object]
) -> Config:
    """What a site may set for itself stays. `moved` are the sites that have new addresses."""
    known = {link.site: link.address for link in old.neighbours if link.site not in moved}
    links = (
        dataclasses.replace(to, address=known.get(to.site, to.address)) for to in new.neighbours
    )
    given = {
        name: value for name, value in vars(new.input).items() if _INPUT.get(name, name) in flags
    }
    clock = new.clock
    if (clock.start, clock.every, clock.binned) == (
        old.clock.start,
        old.clock.every,
        old.clock.binned,
    ):
        written = {
            name: getattr(clock, name) for name in ("date_format", "timezone") if name in flags
        }
        clock = dataclasses.replace(old.clock, **written)
    own = {name: getattr(old, name) for name in _OWN_SETTINGS if name not in flags}
    own["start_deadline"] = max(old.start_deadline, new.deadline if "deadline" in flags else 0)
    return dataclasses.replace(
        new,
        **own,
        listen=new.listen if new.site in moved else old.listen,
        neighbours=tuple(links),
        input=dataclasses.replace(old.input, **given),
        clock=clock,
    )


def differs(new: Config, old: Config) -> bool:
    """In more than what a running agent can do without."""
    method = dataclasses.replace(new.method, agents=old.method.agents)
    same = dataclasses.replace(new, method=method, number=old.number, columns=old.columns)
    return same != old or Schema.from_json(new.columns) != Schema.from_json(old.columns)


_INPUT = {"path": "input", "site_column": "site"}  # the flags that set them
_OWN_SETTINGS = (
    "secret_key",
    "state",
    "lockstep",
    "deadline",
    "checkpoint_every",
    "report_every",
    "stale_after",
    "absurd_beyond",
    "largest_model",
    "personal",
    "joins",
)
