"""A host is sent the recorder once."""

from profremote.units import KB

COPIES = "/var/cache/profremote/bundles"


def test_it_is_sent_again_only_if_the_copy_is_spoilt_or_removed(start_host, controller):
    host, sent = start_host(), controller.cwd / "sent"
    controller.add_ssh_names(host)
    proxy = controller.write("proxy", f"exec 3<>/dev/tcp/$1/$2; cat <&3 & tee {sent} >&3\n")
    config = controller.ssh_config
    config.write_text(f"ProxyCommand bash {proxy} %h %p\n{config.read_text()}")

    def is_sent(*words):
        launch = ("--hosts", "db01", "--launch", "true", "--debuginfo", "none", *words)
        controller.profremote("run", *launch, status=None)
        assert (controller.cwd / "profiles/latest/db01/report.txt").exists()
        return sent.stat().st_size > 200 * KB

    assert is_sent("--provision", "never")
    assert [is_sent(), is_sent()] == [True, False]
    assert host.run(f"stat -c '%a %U' {COPIES} {COPIES}/*").stdout == "700 root\n600 root\n"
    host.run(f"printf x | dd of=$(ls {COPIES}/*) bs=1 seek=5000 conv=notrunc")
    assert [is_sent(), is_sent()] == [True, False]
    assert is_sent("--no-become")
    host.run(f"mount --bind -o ro {COPIES} {COPIES}")
    refused = controller.profremote("clean", "--hosts", "db01", status=1)
    assert "Cannot remove /var/cache/profremote: Read-only" in refused.stderr
    assert "Removed" not in refused.stdout
    host.run(f"umount {COPIES}")
    controller.profremote("clean", "--hosts", "db01")
    assert is_sent()
