"""A real recorder makes its host's part of the fleet page from a result that it keeps."""

import os

from profremote import bundle
from profremote.contract import messages
from profremote.contract.client.results import digest_of
from profremote.fleet.pages.digest import read_packed, unpacked
from profremote.fleet.schedules.history import load_summary
from profremote.profile.digest.sending import received
from profremote.recorder.local import LocalChannel
from profremote.recorder.session.results import store_result
from tests.unit.fleet.runs import write_run


def test_it_is_the_one_that_the_controller_would_make(tmp_path):
    run = write_run(tmp_path, 0, {f"step_{n}": n for n in range(1, 300)} | {0x40: 900}, build="aa")
    run.chmod(0o700)
    stored = store_result(run, tmp_path, load_summary(run))
    result = messages.Result(stored.run_id, stored.summary, stored.files)
    (path := tmp_path / "bundle.zip").write_bytes(bundle.build())
    expected = unpacked(read_packed(str(stored.folder), "db01", 1000))
    assert len(expected.digest.overview.samples) <= 100

    with LocalChannel(messages.Login(os.getuid(), {}), "/", "killed", bundle=str(path)) as channel:
        found = received(digest_of(result, channel, str(tmp_path), 1000), "db01")
        assert found.digest == expected.digest
        assert sorted(found.functions) == sorted(expected.functions)

        stored.remove()
        assert digest_of(result, channel, str(tmp_path), 1000) == b""
        assert channel.is_open
