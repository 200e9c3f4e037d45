"""A site's model from its checkpoint, for `saddlenet predict` and `saddlenet.load`."""

from pathlib import Path
from typing import Any

from saddlenet._base.errors import InputError
from saddlenet._base.formats import typed
from saddlenet._base.storage import under
from saddlenet._data.files import TableOptions
from saddlenet._engine.memory import restore_arrays
from saddlenet._engine.predictor import ClassScores, OwnPredictions, Predictor
from saddlenet._live import config as configs
from saddlenet._live.config import CONFIG_NAME, Config, read_config
from saddlenet._live.health import STATUS, state_folder
from saddlenet._live.input.rows import Interpreter
from saddlenet._live.site import store
from saddlenet._session.models import Models
from saddlenet._tasks.learning import Learning


def is_site(folder: Path) -> bool:
    """Whether it is a site's folder, or its state."""
    return (folder / STATUS).is_file() or (folder / CONFIG_NAME).is_file()


def site_models(folder: Path) -> Models:
    path = state_folder(folder) / store.CHECKPOINT
    if not path.is_file():
        raise InputError(f"There is no {path}, so this site has learned nothing. Run its agent.")
    header, arrays = store.FORMAT.load(path)
    if header["config"]:
        config = typed(configs.FORMAT.upgraded(header["config"], path), Config, path)
    else:
        config = read_config((folder if folder != path.parent else folder / "..") / CONFIG_NAME)
    if config.forecast:
        raise InputError(
            f"{config.site} forecasts, and has no model of single rows. Its latest forecasts are "
            f"in {path.with_name('forecast.csv')}."
        )
    schema = Interpreter(config).schema
    predictor = ClassScores() if schema.classes and schema.classes.names else Predictor()
    if objective := header["stepper"].get("own"):
        predictor = OwnPredictions(None, objective)
    if config.personal:
        task = Learning(config.method.program(), range(1), personal=True)
        restore_arrays(task.snapshot(), under("task", arrays))
        predictor = task.frozen()
    given, clock = config.input, config.clock
    reading: dict[str, Any] = {"site": given.site_column, "time": clock.columns}
    reading |= {"wide": True} if schema.wide else {"target": schema.target.name}
    reading |= {name: getattr(given, name) for name in ("delimiter", "decimal", "missing")}
    reading |= {name: getattr(clock, name) for name in ("date_format", "timezone")}
    reading |= {"encoding": given.encoding.removeprefix("utf-8"), "columns": given.columns}
    reading |= {
        "every": clock.binned and clock.every,
        "time_parts": clock.parts[1:] and clock.parts,
    }
    options = TableOptions.from_json({name: value for name, value in reading.items() if value})
    use = bool(schema.labels), predictor, schema.dimension
    return Models([config.site], arrays["engine.state.x"], schema, options, *use)
