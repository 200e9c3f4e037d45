"""The console session of docs/live.md, typed into a shell."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "live.md"
DECIMAL = re.compile(r"(?<![\w.=])\d+\.\d+(?![\w.])")
LOOKING = ("saddlenet status", "curl", "cat")  # these are repeated until the agents are that far


def steps(first_port):
    text = "".join(re.findall(r"^```console\n(.*?)^```$", PAGE.read_text("utf-8"), re.S | re.M))
    text = re.sub(r"\b740(\d)\b", lambda port: str(first_port + int(port[1])), text)
    return [step.partition("\n")[::2] for step in re.split(r"^\$ ", text, flags=re.M)[1:]]


def read(output):
    """Its words, and its decimals, which depend a little on timing."""
    return DECIMAL.sub("#", output).split(), [float(text) for text in DECIMAL.findall(output)]


def test_the_walk_through_shows_what_happens(sites, real_data):
    (sites.folder / "data").symlink_to(real_data)
    environment = os.environ | {"no_proxy": "127.0.0.1"}
    shell = {"shell": True, "cwd": sites.folder, "env": environment, "text": True}
    with ExitStack() as cleanup:
        agents = []
        for typed, shown in steps(sites.spare_port):
            command = re.sub(
                "^saddlenet", f"exec {shlex.quote(sys.executable)} -m saddlenet", typed
            )
            if command.endswith("&"):
                agents.append(cleanup.enter_context(subprocess.Popen(command[:-1], **shell)))
                cleanup.callback(agents[-1].kill)
                continue

            def is_as_shown(command=command, shown=shown):
                done = subprocess.run(command, capture_output=True, **shell)
                print(command, done.stdout, done.stderr, sep="\n")
                words, numbers = read(shown)
                expected = words, pytest.approx(numbers, rel=0.3, abs=3)
                return not done.returncode and read(done.stdout) == expected

            if typed.startswith(LOOKING):
                sites.wait(is_as_shown, pause=4.0 if typed.startswith("saddlenet") else 0.2)
            else:
                assert is_as_shown()
        for agent in agents:
            agent.terminate()
        assert [agent.wait(120) for agent in agents] == [0, 0, 0]
