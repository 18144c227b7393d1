# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

"""Workers that find each other by a path."""

import asyncio
import errno
import os
import threading

import pytest
from pairs import GRACE, LONG, eventually, stays_pending
from scripts import output_of

from ucx_cuda_rc import Worker


@pytest.fixture
def client(cuda):
    with Worker() as client:
        yield client


@pytest.fixture
def path(tmp_path):
    """It is too long for a socket."""
    return tmp_path / ("server" * 30)


def talk(first, second):
    for sender, receiver in (first, second), (second, first):
        request = sender.send_object("hello")
        assert receiver.recv_object().wait(LONG) == "hello"
        request.wait(LONG)


def test_a_client_may_send_before_the_accept(worker, client, path):
    with worker.listen(path) as listener:
        assert path.stat().st_mode & 0o777 == 0o600
        peer = client.connect(path)
        assert client.connect(str(path)) is peer
        request = peer.send(b"x", 1)
        assert stays_pending(request)
        accepted = listener.accept(LONG)
        with pytest.raises(TimeoutError, match="no worker has connected to /"):
            listener.accept(0.01)
    assert not path.exists()

    accepted.recv(bytearray(1), 1).wait(LONG)
    request.wait(LONG)
    talk(peer, accepted)


def test_a_client_waits_for_its_server(worker, client, path):
    with pytest.raises(TimeoutError, match="no worker listens at /"):
        client.connect(path, timeout=0.01)
    listeners = []
    timer = threading.Timer(GRACE, lambda: listeners.append(worker.listen(path)))
    timer.start()
    peer = client.connect(path, LONG)
    timer.join()
    talk(peer, listeners[0].accept(LONG))


def test_a_client_may_connect_again_and_again(worker, client, path):
    listener = worker.listen(path)
    for count in range(10):
        peer, accepted = client.connect(path), listener.accept(LONG)
        if count % 3:
            talk(peer, accepted)
        peer.close()


def test_a_new_listener_hears_of_a_client_that_is_connected(worker, client, path):
    accepted = []
    for _ in range(2):
        with worker.listen(path) as listener:
            peer = client.connect(path)
            accepted.append(listener.accept(LONG))
    assert accepted[0] is accepted[1]
    talk(peer, accepted[0])


def test_both_work_in_asyncio(cuda, worker, path):
    async def main():
        with Worker() as first, Worker() as second:
            with pytest.raises(TimeoutError):
                await first.connect_async(path, 0.01)
            connects = asyncio.gather(*(w.connect_async(path) for w in (first, second)))
            assert await cuda.is_pending(connects)

            listener = worker.listen(path)
            accepts = [asyncio.create_task(listener.accept_async()) for _ in range(3)]
            for number, peer in enumerate(await connects):
                peer.send_object(number)
            done = asyncio.as_completed(accepts)
            peers = [await next(done) for _ in range(2)]
            assert {await peer.recv_object() for peer in peers} == {0, 1}

            with pytest.raises(TimeoutError):
                await listener.accept_async(0.01)
            listener.close()
            with pytest.raises(ConnectionError, match="the listener was closed"):
                await next(done)

    cuda.run(main())


def test_a_close_turns_away_the_clients_that_wait(worker, client, path):
    listener = worker.listen(path)
    peer = client.connect(path)
    listener.close()
    eventually(lambda: peer.closed)
    with pytest.raises(ConnectionError, match="the listener was closed"):
        peer.send([])


def test_the_workers_close_ends_an_accept(worker, path):
    listener = worker.listen(path)
    threading.Timer(GRACE, worker.close).start()
    with pytest.raises(ConnectionError, match="the listener was closed"):
        listener.accept()
    assert not path.exists()


def test_a_killed_servers_path_is_harmless_even_if_its_child_lives(start, client, path):
    script = f"""
    listener = worker.listen({str(path)!r})
    if os.fork() == 0:
        print("forked", flush=True)
        sys.stdin.read()
        os._exit(0)
    time.sleep(LONG)
    """
    process, _ = start(script)
    assert process.stdout.readline() == "forked\n"
    with pytest.raises(OSError, match="another worker listens there") as refusal:
        client.listen(path)
    assert refusal.value.errno == errno.EADDRINUSE

    process.kill()
    process.wait()
    assert path.exists()
    with pytest.raises(TimeoutError):
        client.connect(path, 0.01)

    listener = client.listen(path)
    process, _ = start(f"worker.connect({str(path)!r}).send_object(1).wait(LONG)")
    assert listener.accept(LONG).recv_object().wait(LONG) == 1
    output_of(process)


def test_another_file_is_left_alone(worker, tmp_path):
    (notes := tmp_path / "notes").write_text("mine")
    (link := tmp_path / "link").symlink_to(tmp_path / "elsewhere")
    os.mkfifo(fifo := tmp_path / "fifo")
    for call in worker.listen, worker.connect:
        for path in notes, fifo:
            with pytest.raises(FileExistsError, match="is not a listener's"):
                call(path)
        for path in link, tmp_path, notes / "below":
            with pytest.raises(OSError, match=f"cannot .* {path}: "):
                call(path)
    assert notes.read_text() == "mine" and len(list(tmp_path.iterdir())) == 3


def test_a_file_that_others_could_read_is_replaced(worker, client, path):
    path.touch()
    path.chmod(0o644)
    with path.open("rb") as earlier, worker.listen(path):
        assert earlier.read() == b"" and path.stat().st_mode & 0o777 == 0o600
        path.chmod(0o666)
        with pytest.raises(PermissionError, match="not private"):
            client.connect(path)
