"""`saddlenet keygen`."""

from pathlib import Path
from typing import Annotated

import typer


def keygen(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The site's folder, on its machine.")
    ],
) -> None:
    """Make a site's own key pair, so that its secret key never leaves it.

    Hand DIR/public.key to `saddlenet deploy --public-key`, and put the agent.toml that comes back
    in DIR. A secret key that is there already stays.
    """
    from saddlenet._live.keys import PUBLIC_KEY, make_pair

    public = make_pair(folder)
    print(f"The secret key is in {folder / 'secret.key'}. It stays on this machine.")
    print(f"The public key, for saddlenet deploy --public-key, is in {folder / PUBLIC_KEY}:")
    print(public)
