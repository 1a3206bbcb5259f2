"""What a client says when it fails."""

import contextlib

import pytest

from profremote.recorder.observers.queries.databases.client import Client, Login, LostError
from profremote.recorder.observers.queries.shift import Shift


# As MariaDB 10.11's client printed them.
@pytest.mark.parametrize(
    "said",
    [
        "mariadb: unknown variable 'pasword=hunter2'",
        "mariadb: unknown option '--password hunter2'",
        "Unknown suffix 'h' used for variable 'port' (value 'hunter2').",
    ],
)
def test_a_mistyped_line_of_an_option_file_is_not_repeated(said):
    with (
        contextlib.closing(Shift()) as shift,
        contextlib.closing(Client(Login(["echo", said]), "", shift.interrupt)) as client,
        pytest.raises(LostError, match=r"(?i)unknown .*option files") as raised,
    ):
        client.ask("SELECT 1;")
    assert "hunter2" not in str(raised.value)
