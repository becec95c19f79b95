"""A rank that knows nothing of Tutti, and says what the network does to its packets.

Every rank echoes what comes to its port. At each SIGUSR1, rank 0 carries out the next of its
arguments, such as "dial 1", and prints "dial 1: connected".
"""

import os
import signal
import socket
import sys
import threading
import time
from typing import Callable

PORT = 7000
PATIENCE = 20
kept: dict[str, socket.socket] = {}


def address_of(host: str) -> tuple[str, int]:
    return f"10.77.0.{int(host) + 1}", PORT


def in_background(work: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def echo_all(connection: socket.socket) -> None:
    try:
        while data := connection.recv(1 << 16):
            connection.sendall(data)
    except ConnectionError:
        print("lost a connection", flush=True)


def serve(listener: socket.socket) -> None:
    while True:
        in_background(echo_all, listener.accept()[0])


def dial(host: str) -> str:
    """The kernels answer within the call, so a short wait tells silence on a busy machine too."""
    try:
        socket.create_connection(address_of(host), timeout=0.2).close()
        return "connected"
    except ConnectionRefusedError:
        return "refused"
    except TimeoutError:
        return "silent"


def keep(host: str) -> str:
    kept[host] = socket.create_connection(address_of(host), timeout=PATIENCE)
    return echo(host)


def echo(host: str, size: str = "1") -> str:
    data = os.urandom(int(size))
    try:
        kept[host].sendall(data[:1])
        if data[1:]:
            in_background(kept[host].sendall, data[1:])
        return "echoed" if kept[host].makefile("rb").read(len(data)) == data else "damaged"
    except ConnectionError:
        return "reset"


def takes(host: str, least_ms: str) -> str:
    began = time.monotonic()
    answer = echo(host)
    return answer if time.monotonic() - began >= int(least_ms) / 1000 else "too soon"


def post(host: str) -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for number in range(50):
            sender.sendto(bytes([number]), address_of(host))
    return "posted"


def collect(mailbox: socket.socket) -> None:
    while True:
        numbers = [mailbox.recv(1)[0] for _ in range(50)]
        print("mail in order" if numbers == list(range(50)) else "mail mixed up", flush=True)


def watch(host: str) -> str:
    for awaited in ["refused", "connected"] * 3:
        while dial(host) != awaited:
            time.sleep(0.005)
    return "flapped"


def stays(host: str) -> str:
    answers = set()
    for _ in range(30):
        answers.add(dial(host))
        time.sleep(0.01)
    return " and ".join(sorted(answers))


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    mailbox = socket.socket(type=socket.SOCK_DGRAM)
    mailbox.bind(("", PORT))
    in_background(collect, mailbox)
    in_background(serve, socket.create_server(("", PORT)))
    print("up", flush=True)
    for order in sys.argv[1:]:
        signal.sigwait([signal.SIGUSR1])
        name, *arguments = order.split()
        print(f"{order}: {globals()[name](*arguments)}", flush=True)
    signal.pause()


main()
