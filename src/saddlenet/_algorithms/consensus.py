"""The published method's two rivals, which average with their neighbours and then step."""

from saddlenet._algorithms.base import SCALAR, VECTOR, Constants, Seat
from saddlenet._algorithms.setting import Setting
from saddlenet._algorithms.steps import Scheduled, slowing
from saddlenet._base.errors import require_count


class Daol(Scheduled):
    """Distributed autonomous online learning: average the neighbours' plays, and descend.

        x_i ← P_X[Σ_j W_ij x_j − η_t ∇f_i(x_i)]

    Args:
        step: a constant η. By default η_t = 1/(2√t), whatever the size of the columns.
        schedule: "constant", "sqrt" for step/√t, or "inverse" for step/t.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", sn.Daol(step=0.1, schedule="sqrt")).regret.networked)
        473

    Source:
        Yan, Sundaram, Vishwanathan and Qi, "Distributed Autonomous Online Learning", 2013.
    """

    name = "daol"
    message = {"x": VECTOR}

    def constants(self, setting: Setting) -> Constants:
        return {"step": self.step or 0.5} | self.timing("constant" if self.step else "sqrt")

    @staticmethod
    def send(me: Seat) -> None:
        me.sent.x = me.x

    @staticmethod
    def combine(me: Seat) -> None:
        step = me.step / slowing(me)
        me.x = me.project(me.mixed.x - step * me.gradient(me.x))


class Dogd(Scheduled):
    """Distributed online gradient descent, in epochs. It assumes strongly convex losses.

        z_i ← Σ_j W_ij z_j − a ∇f_i(x_i),   x_i = P_X(z_i)

    Each epoch restarts z at x, is twice as long as the last, and halves a.

    Args:
        step: a constant a, in one long epoch.
        first_step: a in the first epoch, where no step is given.
        first_epoch: its length in rounds.
        schedule: "epochs", which halves `step` as above; or, in one long epoch, "constant", "sqrt"
            for step/√t or "inverse" for step/t.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", sn.Dogd(first_step=0.1)).regret.networked)
        493

    Source:
        Tsianos and Rabbat, "Distributed Strongly Convex Optimization", 2012. Not checked against
        the paper.
    """

    name = "dogd"
    state = {"z": VECTOR, "a": SCALAR, "epoch_end": SCALAR}
    message = {"z": VECTOR}

    first_step: float = 1.0
    first_epoch: int = 2

    schedules = (*Scheduled.schedules, "epochs")

    def validate(self) -> None:
        super().validate()
        self.require_positive("first_step")
        require_count("dogd: first_epoch", self.first_epoch)

    def constants(self, setting: Setting) -> Constants:
        step = self.step or self.first_step
        epochs = self.schedule == "epochs" if self.schedule else self.step is None
        return {"step": step, "first_epoch": self.first_epoch, "epochs": epochs} | self.timing()

    @staticmethod
    def start(me: Seat) -> None:
        me.z = me.x
        me.a = me.step
        me.epoch_end = me.first_epoch

    @staticmethod
    def send(me: Seat) -> None:
        me.sent.z = me.z

    @staticmethod
    def combine(me: Seat) -> None:
        me.z = me.mixed.z - me.a / slowing(me) * me.gradient(me.x)
        me.x = me.project(me.z)
        while me.epochs and me.round >= me.epoch_end:
            me.z = me.x
            me.a = 0.5 * me.a
            me.epoch_end = 2.0 * me.epoch_end + me.first_epoch
