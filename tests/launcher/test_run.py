# SPDX-License-Identifier: GPL-2.0-or-later
"""What `qroce run` and `qroce shell` promise a job and its caller."""

import os
import pty
import select
import signal
import termios

import pytest


def bash(qroce, script, *options):
    return qroce("run", *options, "--", "bash", "-c", script)


def test_arguments_folder_and_streams(qroce):
    (qroce.folder / "in").write_bytes(b"\0\xff\r\n" * 100_000)
    words = ["a b", "", "$HOME", "'\"", "x,y=z", "é\n"]
    script = 'cat in; printf "%s|" "$PWD" "$UID" "$@" >out; echo oh >&2; exit 7'
    result = qroce("run", "--", "bash", "-c", script, "-", *words, text=False)
    assert result.returncode == 7
    assert result.stdout == (qroce.folder / "in").read_bytes()
    assert result.stderr.endswith(b"oh\n")
    expected = [str(qroce.folder), "0", *words, ""]
    assert (qroce.folder / "out").read_text().split("|") == expected


def test_nodes_know_themselves_and_meet(qroce):
    script = """
        printf '%s of %s is %s with %s' $QROCE_NODE $QROCE_NODES $HOSTNAME $QROCE_DEVICE
        for round in 1 2 3; do
            [ $QROCE_NODE != 2 ] || echo $round >round
            qroce-barrier
            [ "$(cat round)" = $round ] || exit 1
            qroce-barrier
        done
    """
    result = bash(qroce, script, "--nodes", "3")
    assert result.returncode == 0, result.stderr
    assert sorted(result.stdout.splitlines()) == [
        f"node{n}| {n} of 3 is node{n} with qroce0" for n in range(3)
    ]


def test_first_failure_wins_and_frees_those_who_wait(qroce):
    script = """
        [ $QROCE_NODE = 0 ] || exit 5
        qroce-barrier || qroce-wait node1 80 || qroce-wait node9 80 ||
            qroce-wait node0 http || qroce-wait || ping -c 1 -W 60 node1
        exit 3
    """
    result = bash(qroce, script, "--nodes", "2")
    assert result.returncode == 5
    for message in (
        "node0| qroce-barrier: node1 ended before the barrier",
        "node0| qroce-wait: node1 failed before it listened",
        "no node is named node9",
        "http is not a port number",
        "usage: qroce-wait NODE PORT",
    ):
        assert message in result.stderr
    assert "1 received" in result.stdout, "node1 stays up"


def test_host_is_hidden(qroce):
    (qroce.folder.parent / "secret").touch()
    (qroce.folder / "link").symlink_to("../secret")
    result = bash(qroce, "ls -A ..; cat link; ip route show default")
    assert result.stdout == f"{qroce.folder.name}\n"
    assert "link: No such file" in result.stderr


def test_extra_package_and_memory(qroce):
    script = "hello; awk '/MemTotal/ { print $2 }' /proc/meminfo"
    result = bash(qroce, script, "--package", "hello", "--memory", "1024")
    greeting, kib = result.stdout.splitlines()
    assert greeting == "Hello, world!"
    assert 900 < int(kib) / 1024 <= 1024


def test_missing_program(qroce):
    result = qroce("run", "--", "hello")
    assert result.returncode == 127
    assert "hello: No such file" in result.stderr


def test_timeout(qroce):
    script = "echo '<3>last words' >/dev/kmsg; printf partial; sleep 1000"
    result = bash(qroce, script, "--timeout", "3")
    assert result.returncode == 124
    assert result.stdout == "partial"
    assert "timed out after 3 s with node0 still running" in result.stderr
    assert "last words" in result.stderr


def test_guest_crash(qroce):
    result = bash(qroce, "echo c >/proc/sysrq-trigger")
    assert result.returncode == 125
    assert "node0: the guest crashed" in result.stderr
    assert "Kernel panic" in result.stderr


def test_further_cpus_start_after_the_devices(qroce):
    script = "nproc; dmesg | grep -o -e 'qroce: loading' -e 'Booting Node'"
    result = qroce("run", "--cpus=2", "--", "sh", "-c", script)
    assert result.stdout.splitlines() == ["2", "qroce: loading", "Booting Node"]


def test_qemu_refuses_to_start(qroce):
    result = qroce("run", "--qemu-args=-device nonsense", "true")
    assert result.returncode == 125
    assert "QEMU exited with status 1" in result.stderr
    assert "'nonsense' is not a valid device" in result.stderr


def running(qroce):
    process = qroce.start("run", "--", "sh", "-c", "echo up; sleep 1000")
    assert process.stdout.readline() == "up\n"
    [qemu] = set(qroce.processes()) - {process.pid}
    return process, qemu


@pytest.mark.parametrize("number", (signal.SIGINT, signal.SIGTERM))
def test_interruption(qroce, number):
    # A job in a shell's background would otherwise pass on an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    process, _ = running(qroce)
    process.send_signal(number)
    assert process.wait(60) == 128 + number


def test_dead_qemu(qroce):
    process, qemu = running(qroce)
    os.kill(qemu, signal.SIGKILL)
    assert process.wait(60) == 125
    assert "node0: QEMU was killed by signal 9" in process.stderr.read()


def test_shell_reads_a_script(qroce):
    result = qroce("shell", input="echo $HOSTNAME\r\nexit 4\r\n")
    assert (result.returncode, result.stdout) == (4, "node0\n")


def test_shell_on_a_terminal(qroce):
    keyboard, terminal = pty.openpty()
    mode = termios.tcgetattr(terminal)
    process = qroce.start("shell", "--nodes=2", stdin=terminal, stdout=terminal)

    def type_and_see(keys, text):
        os.write(keyboard, keys.encode())
        seen = b""
        while text.encode() not in seen:
            assert select.select([keyboard], [], [], 120)[0], seen
            seen += os.read(keyboard, 1)

    type_and_see("", "root@node0")
    type_and_see("sh -c 'echo $((6 * 7)); exec sleep 1000'\n", "42")
    type_and_see("\x03", "root@node0")
    type_and_see("\x1d", "root@node1")
    type_and_see("exit\n", "[node0]")
    os.write(keyboard, b"exit 6\n")
    assert process.wait(60) == 6
    assert termios.tcgetattr(terminal) == mode
    os.close(keyboard)
    os.close(terminal)
