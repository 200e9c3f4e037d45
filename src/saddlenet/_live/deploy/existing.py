"""The deployment that `deploy --force` finds in its folder, and what a new one keeps of it.

A checkpoint fits only the scales, clock and constants that it was learned with. So they stay, even
where a new sample or a new network would give others, unless a flag asks for a change. So do the
budget, the network, and what each site has set for itself.
"""

import dataclasses
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from saddlenet._base.errors import InputError, warn
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.schema import Column, Schema
from saddlenet._live.config import CONFIG_NAME, Config, Link, Shared, read_config
from saddlenet._live.deploy.sample import Flags, Sample
from saddlenet._live.transport.terms import clock_terms
from saddlenet._privacy import DEFAULT
from saddlenet._tasks.forecasting.outline import DEFAULT_ALGORITHM, SILENCE

_INPUT_FLAGS = {"path": "input", "site_column": "site"}  # where a setting's flag has another name
_OWN_SETTINGS = {"secret_key", "state", "lockstep", "deadline", "personal", "joins", "late_within"}
_OWN_SETTINGS |= {"checkpoint_every", "report_every", "stale_after"}
_OWN_SETTINGS |= {"largest_model", "absurd_beyond"}


class Existing:
    """It is empty where the folder holds no deployment."""

    def __init__(self, out: Path) -> None:
        self.out = out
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

    @cached_property
    def members(self) -> list[Config]:
        """Less the sites that have left, whose folders may still be there."""
        linked = {site: {to.site for to in each.neighbours} for site, each in self.configs.items()}
        return [
            config
            for site, config in self.configs.items()
            if all(site in linked.get(neighbour, [site]) for neighbour in linked[site])
        ]

    def addresses(self, site: str) -> list[str]:
        own = [self.configs[site].listen] if site in self.configs else []
        return [link.address for link in self.links.get(site, ())] or own

    def numbers(self, sites: Sequence[str]) -> list[int]:
        """A site keeps its number, or every config would change with one site more."""
        known = {site: config.number for site, config in self.configs.items()}
        known |= {site: links[0].number for site, links in self.links.items()}
        fresh = iter(range(max(known.values(), default=-1) + 1, 2**31))
        return [known[site] if site in known else next(fresh) for site in sites]

    def left(self, sites: Collection[str]) -> list[str]:
        remaining = (self.configs[site] for site in sites if site in self.configs)
        return sorted({link.site for each in remaining for link in each.neighbours} - set(sites))

    def completed(self, flags: Flags) -> Flags:
        """With what it leaves unsaid of the method: as it was deployed, or else the default."""
        ran = next((each.method.algorithm for each in self.members if each.forecast), "")
        if flags.picks and not flags.algorithm and ran == DEFAULT_ALGORITHM + SILENCE:
            flags = dataclasses.replace(flags, algorithm=ran)  # at any step, as 0.2 deployed it
        recipe, was_open = flags.recipe, not all(config.privacy for config in self.members)
        if was_open and flags.budget and flags.personal is None:
            return dataclasses.replace(flags, personal=True)
        if recipe.privacy is not None:
            return flags
        if was_open:
            raise InputError(
                f"The sites in {self.out} are open: a neighbour can work out their rows. Say "
                "which they are to be. With --privacy off they go on as they are. With --privacy "
                "on they are private from now on, and start their learning afresh."
            )
        spec = self.members[0].privacy[0].spec if self.members else DEFAULT
        return dataclasses.replace(flags, recipe=dataclasses.replace(recipe, privacy=spec))

    def has_time(self, clock: Clock) -> bool:
        """Whether it was deployed with these time columns, whatever its sites call them now."""
        return any(config.deployed.time == clock.columns for config in self.members)


def kept_sample(sample: Sample, old: Config, flags: Flags, same_time: bool) -> Sample:
    """With the old clock and scales, as far as they fit the same columns."""
    clock, given = sample.clock, flags.given
    if same_time and (
        "every" not in given or (clock.length, True) == (old.clock.length, old.clock.binned)
    ):
        rounds = {name: getattr(old.clock, name) for name in ("every", "binned", "open")}
        clock = dataclasses.replace(clock, **rounds, start=flags.first_time or old.clock.start)
        reach = old.sample_rounds if clock.start == old.clock.start else sample.rounds
        sample = dataclasses.replace(sample, clock=clock, rounds=reach)
    before, schema = Schema.from_json(old.columns), sample.schema
    was, now = ([each.title for each in (s.target, *s.features)] for s in (before, schema))
    # An open deployment's scales came from rows that may be private.
    same_kind = (schema.public, bool(flags.picks)) == (before.public, bool(old.forecast))
    if not same_kind or was != now or given.get("warmup", before.warmup) != before.warmup:
        return sample
    if sample.privacy and not _has_units_for(old, sample):
        return sample
    stated = {item.partition("=")[0].strip() for item in flags.options.categorical if "=" in item}

    def scaled_as(column: Column, old: Column) -> Column:
        categories = (column if column.name in stated else old).categories
        return dataclasses.replace(column, mean=old.mean, scale=old.scale, categories=categories)

    schema = dataclasses.replace(
        schema,
        target=scaled_as(schema.target, before.target),
        features=tuple(map(scaled_as, schema.features, before.features)),
        warmup=before.warmup,
        indices=before.indices,
        rules=schema.rules
        if given.keys() & {"decimal", "missing", "not_missing"}
        else before.rules,
    )
    if schema.columns != before.columns:
        return sample
    return dataclasses.replace(sample, schema=schema, scale=old.method.scale)


def kept_mechanisms(sample: Sample, old: Config) -> Sample:
    """The public units of the same model stay, whatever the new public sample."""
    schema, before = sample.schema, Schema.from_json(old.columns)
    same = (sample.outline, schema.target, schema.features) == (
        old.forecast,
        before.target,
        before.features,
    )
    if not (sample.privacy and same and _has_units_for(old, sample)):
        return sample
    privacy = tuple(dataclasses.replace(each, spec=sample.privacy[0].spec) for each in old.privacy)
    return dataclasses.replace(sample, privacy=privacy)


def _has_units_for(old: Config, sample: Sample) -> bool:
    """Whether it has public units for the same loss."""
    return any(not m.learns_units and m.loss == sample.privacy[0].loss for m in old.privacy)


def kept_method(method: Shared, old: Shared) -> Shared:
    """With the old constants, if it is the same method."""
    kept = dataclasses.replace(method, constants=old.constants, horizon=old.horizon)
    same_horizon = method.horizon == old.horizon or not (method.horizon and old.horizon)
    return kept if same_horizon and dataclasses.replace(kept, agents=old.agents) == old else method


def with_own_edits(
    new: Config, old: Config, flags: Flags, moved: Collection[str], same_time: bool
) -> Config:
    """What a site may set for itself stays. `moved` are the sites that have new addresses."""
    given, clock = flags.given, new.clock
    known = {link.site: link.address for link in old.neighbours if link.site not in moved}
    links = (
        dataclasses.replace(to, address=known.get(to.site, to.address)) for to in new.neighbours
    )
    stated = {k: v for k, v in vars(new.input).items() if _INPUT_FLAGS.get(k, k) in given}
    if same_time and clock_terms(clock) == clock_terms(old.clock):
        names = {"date_format": "date_format", "timezone": "timezone", "time_parts": "parts"}
        written = {name: getattr(clock, name) for flag, name in names.items() if flag in given}
        clock = dataclasses.replace(old.clock, **written)
    own = {name: getattr(old, name) for name in _OWN_SETTINGS if name not in given}
    own["start_deadline"] = max(old.start_deadline, flags.deadline or 0)
    return dataclasses.replace(
        new,
        **own,
        listen=new.listen if new.site in moved else old.listen,
        neighbours=tuple(links),
        input=dataclasses.replace(old.input, **stated),
        clock=clock,
    )


def differs(new: Config, old: Config) -> bool:
    """In more than what a running agent can do without."""
    method = dataclasses.replace(new.method, agents=old.method.agents)
    same = dataclasses.replace(new, method=method, number=old.number, columns=old.columns)
    return same != old or Schema.from_json(new.columns) != Schema.from_json(old.columns)
