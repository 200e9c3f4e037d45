"""The default algorithm: prices on links, and steps from the data's own curvature."""

import numpy as np

from saddlenet._algorithms.base import (
    SCALAR,
    SILENCE,
    SYMMETRIC,
    VECTOR,
    Algorithm,
    Constants,
    Seat,
)
from saddlenet._algorithms.curvature import (
    TINY,
    absorb,
    expansion_constants,
    fade,
    fading_power,
    inexactness,
)
from saddlenet._algorithms.gossip import OPENING, answer, gossip, speaks
from saddlenet._algorithms.regularisers import (
    caution_for,
    nearest,
    ridge,
    split_constants,
    step_split,
)
from saddlenet._algorithms.setting import Setting
from saddlenet._base.types import Floats
from saddlenet._kernels.linalg.symmetric import (
    Packed,
    add_to,
    blend,
    diagonal,
    scratch,
    solve,
    times,
)
from saddlenet._losses import Softmax, Squared

SUGGESTED_FORGETTING = 0.01
MAX_FULL_DIMENSION = 256  # above this p, only the diagonal of the curvature is kept

_TOLD = {
    "model": VECTOR,  # v
    "gram": SYMMETRIC.diagonal_unless("coupled").shared_by_rows("stacked"),  # M
    "moment": VECTOR.when("coupled").in_packets("left out"),  # m
    # Gossiped running means of Σw, Σw·max(h²) and Σg², in the terms of curvature.py.
    "mass": SCALAR,
    "peak": SCALAR,
    "noise": SCALAR,
    "since": SCALAR,  # the round of the network's first sample; 0 before any news of it
    "mean_rate": SCALAR.when("_shrinks"),  # a mean agent's samples in a round
}


class AdaptiveSaddlePoint(Algorithm):
    """The default: a saddle point method with no step size to choose.

    It is an online ADMM. Agent i keeps its own running mean loss as a quadratic q_i. It gossips
    the curvature M_i, and m_i = M_i v_i carries its model v_i, plus this round's samples. The two
    ends of a link then work out the same pull on a model v, and opposite prices:

        pull_ij(v) = ½ρ [ (M_i + M_j) v − m_i − m_j ]
        μ_ij       = ½ (λ_ij − λ_ji)
        v_i solves   ∇q_i(v) + Σ_j [ μ_ij + pull_ij(v) ] = 0
        λ_ij       = μ_ij + pull_ij(v_i)

    It plays v_i, moved halfway to its neighbours' mean and projected onto X. A ridge holds back
    each coefficient until there is evidence for it. docs/adaptive.md has the rest.

    Args:
        forgetting: The share of its weight that an old sample loses each round, up to 0.5.
        news: Stay silent until the data have grown by this share, such as 0.003.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=20)
        >>> print(sn.run(stream, "grid", sn.AdaptiveSaddlePoint()).models.mean().round(1))
        1.0

    Source:
        This project's own. It builds on the prices of Koppel, Jakubiec and Ribeiro, "Regret Bounds
        of a Distributed Saddle Point Algorithm", 2015.
    """

    name = "adaptive-saddle-point"
    state = {
        **_TOLD,
        "clock": SCALAR,  # the last round that the agent took part in
        # Its own quadratic, A and b, and a mean round's samples. For a loss that it has to
        # expand: a mean round's Σu and Σu|z − y|, where u is a sample's slope over its error.
        "hessian": SYMMETRIC.diagonal_unless("full").shared_by_rows("stacked"),
        "linear": VECTOR,
        "rate": SCALAR,
        "pull": SCALAR.when("expanded"),
        "error": SCALAR.when("expanded"),
        # For any objective: where it was expanded on average, how much the expansions say that
        # the slope changes from there, and by how much they miss.
        "past": VECTOR.when("general"),
        **dict.fromkeys(("foreseen", "missed"), SCALAR.when("general")),
        "mean_play": VECTOR.when("averaged"),
        # The ridge's centre, each column's least mean square so far, and the last ridge.
        "centre": VECTOR,
        "least": VECTOR,
        "prior": VECTOR,
        "fresh": SCALAR,  # the share of the mass that has come since the last solve
        **dict.fromkeys(("feasible", "split_price", "split_penalty"), VECTOR.when("bounded")),
        **dict.fromkeys(("unsaid", "due", "spoke"), SCALAR.when("sparing")),
    }
    message = {**_TOLD, "split_price": VECTOR.when("_shrinks"), "quiet": SILENCE.when("sparing")}
    link_state = {"price": VECTOR, "trust": SCALAR}
    link_message = {"price": VECTOR.in_packets("in full")}
    implied = {"compressed": False, "stacked": False, "general": False, "averaged": False}
    _stored_as = {
        "feasible": "wall_anchor",
        "split_price": "wall_price",
        "split_penalty": "wall_penalty",
    }

    forgetting: float = 0.0
    news: float = 0.0

    def validate(self) -> None:
        self.require("forgetting", 0 <= self.forgetting <= 0.5, "from 0 to 0.5, such as 0.01")
        self.require("news", 0 <= self.news <= 0.5, "a share from 0 to 0.5, such as 0.003")

    def constants(self, setting: Setting) -> Constants:
        network = setting.network
        low, high = network.laplacian_range if network.links else (1.0, 1.0)
        side = setting.columns if isinstance(setting.loss, Softmax) else setting.dimension
        full = side <= MAX_FULL_DIMENSION
        return {
            "forgetting": float(self.forgetting),
            "news": float(self.news),
            "sparing": self.news > 1e-12,
            "full": full,
            "coupled": full and setting.exact,  # a rounded M need not be positive definite
            "compressed": setting.compressed,
            "stride": 2.0 if setting.loss.slope_bound() else 1.0,  # a long step costs it less
            "expanded": type(setting.loss) is not Squared,
            **graph_constants(network.agents, network.links / network.agents, (low * high) ** -0.5),
            **split_constants(setting),
            **expansion_constants(setting, full),
        }

    @staticmethod
    def start(me: Seat) -> None:
        me.model = me.centre = me.x
        if me.averaged:
            me.mean_play = me.x

    @staticmethod
    def send(me: Seat) -> None:
        share = 1.0 - _kept(me, me.round - 1.0)
        away = me.clock < me.round - 1.0
        keep = _kept(me, me.clock) if away else 1.0 - share
        me.clock = me.round
        fade(me, keep)
        kept = me.mass
        for sample in me.samples:
            absorb(me, sample.features, sample.target, share)
        grown = (me.mass - kept) / (me.mass + TINY)
        me.fresh += grown
        # Prices are mean gradients, and stay while the data do. They fade where none can move them.
        idle = away or (me.sparing and me.round > me.due)
        lapse = keep if idle else 1.0 - me.forgetting
        for link in me.links:
            link.trust *= keep
            if lapse < 1.0:
                link.price = lapse * link.price
        if me.bounded:
            me.split_price, me.split_penalty = lapse * me.split_price, lapse * me.split_penalty
        if me.sparing:
            me.unsaid += min(grown, share * me.count / (me.rate + TINY))
            me.sent.quiet = quiet = not speaks(me)
            if quiet:
                return
        me.sent.model, me.sent.since = me.model, me.since
        me.sent.mass, me.sent.peak, me.sent.noise = me.mass, me.peak, me.noise
        blend(me.sent.gram, 1.0, me.gram, 0.0, me.gram)
        if me.coupled:
            me.sent.moment = me.moment
        if me._shrinks:
            me.sent.split_price, me.sent.mean_rate = me.split_price, me.mean_rate
        for link in me.links:
            link.sent.price = link.price

    @staticmethod
    def combine(me: Seat) -> None:
        stirred = not me.sparing or me.spoke == me.round
        for link in me.links:
            if link.arrived:
                if me.sparing:
                    answer(me, link)
                link.trust, stirred = 1.0 * (link.heard.mass >= 0.0), True  # or it is garbled
        if stirred:
            _learn(me)


def graph_constants(agents: int, degree: float, slowness: float) -> dict[str, float]:
    return {
        "agents": float(agents),
        "penalty": 0.7 * slowness + 1.5 / max(degree, 1.0),  # ρ
        "caution": caution_for(slowness),
    }


def _kept(me: Seat, then: float) -> float:
    """The weight that the samples up to round `then` have now."""
    kept = then / me.round
    if me.general:
        kept **= fading_power(me)
    elif me.expanded:
        kept *= kept * kept * kept  # the first expansions were made at poor models, so they fade
    if me.forgetting > 0.0:
        rounds = me.round - then
        kept = min(kept, 1.0 - me.forgetting if rounds == 1.0 else (1.0 - me.forgetting) ** rounds)
    return float(kept)


def _learn(me: Seat) -> None:
    own, mass, model = scratch(me.gram), me.mass, me.model
    blend(own, 1.0, me.gram, 0.0, me.gram)
    moment = me.moment if me.coupled else times(own, model)
    reach = gossip(me, own, moment)
    if not me.mass > TINY:
        return
    if not me.since:
        me.since = float(me.round)
    elapsed = max(me.round - me.since, 0.0) + 1.0
    window = min(elapsed, 1.0 / (1.0 - _kept(me, me.round - 1.0)))
    sizes = diagonal(me.gram)
    me.prior = prior = ridge(me, sizes, reach, elapsed, window)

    system, opening = scratch(me.hessian), me.coupled and elapsed <= OPENING
    blend(system, 0.0 if opening else 1.0, me.hessian, 0.0, me.hessian)
    if opening:
        add_to(system, 1.0, me.gram)
        me.model = solved = _minimise(me, system, prior, me.moment)
    else:
        me.model = solved = _step_with_prices(me, system, own, moment, mass)
    if me.coupled and elapsed >= OPENING:
        me.moment = times(me.gram, solved)

    heard_share = 1.0 - mass / me.mass
    if me.forgetting > 0.0:
        # What is forgotten leaves its model behind, as the ridge's centre.
        came = min(max(me.fresh + heard_share, 0.0), me.forgetting)
        me.centre = me.centre + came * (solved - me.centre)
    me.fresh = 0.0
    if me.sparing:
        moved = sizes @ ((solved - model) * (solved - model)) * window * me.agents * me.mass
        me.unsaid += max(heard_share, 0.0) + min(moved / (me.noise + TINY), 0.2 * me.news)
    if me.bounded:
        solved = step_split(me, sizes + prior)
    if me._shrinks:  # a step toward the neighbours would undo its zeros
        me.x = solved
    else:
        play = solved if opening else _toward_neighbours(me, solved, mass)
        if me.averaged:
            play = _averaged(me, play, window)
        me.x = nearest(me, play, sizes + prior) if me.bounded else play


def _step_with_prices(me: Seat, system: Packed, own: Packed, moment: Floats, mass: float) -> Floats:
    """Solve for v and move the prices. `own`, `moment` and `mass` are from before the gossip."""
    model, prior, pull, trust = me.model, me.prior, me.linear, 0.0
    for link in me.links:
        if link.trust > 0.0:
            heard, half = link.heard, 0.5 * me.penalty * link.trust
            current = me.coupled and not me.compressed
            told = heard.moment if current else times(heard.gram, heard.model)
            say = heard.mass / (heard.mass + mass + TINY)
            middle = model + say * (heard.model - model)
            # A wave of prices grows as it runs into agents with less data, like a whip's.
            price = min(say, 1.0 - say) * (link.price - link.trust * heard.price)
            # λ, less the part that waits for the new model.
            link.price = price = price - half * (moment + told + 2.0 * prior * middle)
            add_to(system, half, heard.gram)
            pull, trust = pull - price, trust + link.trust
    add_to(system, 0.5 * me.penalty * trust, own)
    solved = _minimise(me, system, (1.0 + me.penalty * trust) * prior, pull)
    ours = times(own, solved) + 2.0 * prior * solved
    for link in me.links:
        if link.trust > 0.0:
            half = 0.5 * me.penalty * link.trust
            link.price = link.price + half * (ours + times(link.heard.gram, solved))
    return solved


def _minimise(me: Seat, system: Packed, extra: Floats, pull: Floats) -> Floats:
    """Solve (system + diag(extra)) v = pull, with the ridge's centre, the L2 term and the split."""
    pull = pull + me.prior * me.centre
    if me.regularised:
        extra = extra + me.rate * me.ridge
    if me.bounded:
        extra = extra + me.split_penalty
        pull = pull + me.split_penalty * me.feasible - me.split_price
    return solve(system, extra, pull)


def _toward_neighbours(me: Seat, model: Floats, mass: float) -> Floats:
    """Each neighbour has its share of the two ends' data as its say, which is usually a half."""
    trust, moved = 0.0, np.zeros_like(model)
    for link in me.links:
        if link.trust > 0.0:
            say = link.trust * link.heard.mass / (link.heard.mass + mass + TINY)
            trust, moved = trust + link.trust, moved + say * (link.heard.model - model)
    play: Floats = model + moved * (1.0 / max(trust, 1.0))
    return play


def _averaged(me: Seat, play: Floats, window: float) -> Floats:
    """A diagonal's steps fall only as 1/√t, and a mean of recent plays takes their noise out."""
    me.mean_play = me.mean_play + (play - me.mean_play) / window
    inexact = inexactness(me) if me.general else 1.0
    averaged: Floats = play + inexact * (me.mean_play - play)
    return averaged
