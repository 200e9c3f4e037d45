"""Which key each site of a deployment has. A site that made its own gives only the public half."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from saddlenet._base.errors import InputError, listed, unknown, warn
from saddlenet._base.storage import write_atomically
from saddlenet._live.config import Config
from saddlenet._live.deploy.existing import Earlier
from saddlenet._live.keys import is_key, new_secret, public_of, read_key, read_secret, write_secret

PUBLIC_KEY = "public.key"


@dataclass(frozen=True)
class KeyPair:
    public: str
    secret: str | None = None  # None where only the site has it

    @classmethod
    def of(cls, secret: str) -> "KeyPair":
        return cls(public_of(secret), secret)

    def write(self, folder: Path) -> None:
        path = folder / Config.secret_key
        if self.secret is None:
            write_atomically(folder / PUBLIC_KEY, f"{self.public}\n".encode())
            if path.exists() and public_of(read_secret(path)) != self.public:
                path.replace(path.with_suffix(".key.old"))  # or a copy would replace the site's own
        elif not path.exists():
            write_secret(path, self.secret)


def make_pair(folder: Path) -> str:
    """For `saddlenet keygen`. A secret key that is there stays. Returns the public key."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not (path := folder / Config.secret_key).exists():
        write_secret(path, new_secret())
    KeyPair(public := public_of(read_secret(path))).write(folder)
    return public


def site_keys(folders: Mapping[str, Path], texts: Sequence[str], earlier: Earlier) -> list[KeyPair]:
    """`texts` are the --public-key flags."""
    pairs: dict[str, KeyPair] = {}
    for site, key in map(_given, texts):
        if site not in folders:
            raise unknown("site", site, folders)
        if pairs.setdefault(site, KeyPair(key)).public != key:
            raise InputError(f"--public-key gives {site} two keys. Name each site once.")
    for site, folder in folders.items():
        if site not in pairs and (folder / Config.secret_key).exists():
            pairs[site] = KeyPair.of(read_secret(folder / Config.secret_key))
        elif site not in pairs and (folder / PUBLIC_KEY).exists():
            pairs[site] = KeyPair(_read_public(folder / PUBLIC_KEY))
    known = [site for site in folders if site in earlier.links]
    # Deleting a secret key asks for a new one. Where most are gone, they were handed out.
    if 2 * len(gone := [site for site in known if site not in pairs]) > len(known):
        warn(f"The secret keys of {listed(gone)} are not here, so those sites keep their own.")
        pairs |= {site: KeyPair(earlier.links[site][0].public_key) for site in gone}
    keys = [pairs.get(site) or KeyPair.of(new_secret()) for site in folders]
    if len({pair.public for pair in keys}) < len(keys):
        raise InputError("Two sites have one key. Run `saddlenet keygen` once for each site.")
    return keys


def _given(text: str) -> tuple[str, str]:
    site, _, rest = text.strip().partition("=")
    if not (site and rest):
        raise InputError(f"--public-key is {text!r}, but it must be like north=north/public.key.")
    return site.strip(), rest if is_key(rest) and not Path(rest).exists() else _read_public(
        Path(rest)
    )


def _read_public(path: Path) -> str:
    if path.name == Config.secret_key:
        raise InputError(f"{path} is the secret half, which stays at its site. Give {PUBLIC_KEY}.")
    return read_key(
        path,
        "public",
        if_unreadable=f"Give the {PUBLIC_KEY} that `saddlenet keygen` wrote, or its 40 characters "
        "in single quotes.",
        if_no_key="Give the file that `saddlenet keygen` wrote.",
    )
