"""`asyncrt bench` on a URL: its p50 beside a compiled load tool's, and the rate that it sustains.

Run `python benchmarks/http_load.py`, with `hey` on the path. The server is a few lines that answer
at once, in a process of their own, so that nearly all of any difference is the client's.
"""

import asyncio
import contextlib
import csv
import multiprocessing
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from harness import row, time_row

import asyncrt
from asyncrt.bench.units import duration
from asyncrt.cli.runtimes import run_loop

RATE = 2_000
ROUNDS, SECONDS = 10, 1
HEY_WORKERS = 4  # Each has a ticker, and Go's timers miss ticks that come much faster than this.
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Type: application/json\r\n\r\n{}"


class Answering(asyncio.Protocol):
    def connection_made(self, transport) -> None:
        self.write = transport.write
        self.received = b""

    def data_received(self, data: bytes) -> None:
        *requests, self.received = (self.received + data).split(b"\r\n\r\n")
        self.write(REPLY * len(requests))


def serve(listener: socket.socket) -> None:
    async def for_ever() -> None:
        await asyncio.get_running_loop().create_server(Answering, sock=listener, backlog=4096)
        await asyncio.Event().wait()

    run_loop(for_ever())


@contextlib.contextmanager
def server() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.get_context("spawn").Process(target=serve, args=[listener])
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            process.kill()


def hey(url: str) -> tuple[float, float]:
    """Return hey's p50, which it rounds to 0.1 ms, and the rate that it reached."""
    options = f"-z {SECONDS}s -c {HEY_WORKERS} -q {RATE // HEY_WORKERS} -o csv".split()
    output = subprocess.run(["hey", *options, url], capture_output=True, text=True, check=True)
    times = [float(each["response-time"]) for each in csv.DictReader(output.stdout.splitlines())]
    return statistics.median(times), len(times) / SECONDS


async def main(url: str) -> None:
    ours, uncorrected, theirs, rates = [], [], [], []
    for _ in range(ROUNDS):
        result = await asyncrt.benchmark(
            url, rate=RATE, duration=SECONDS, warmup=0.2, budget="errors=0%"
        )
        assert result.passed, str(result)
        ours.append(result.latency["p50"])
        uncorrected.append(result.data["uncorrected"]["p50"])
        p50, rate = hey(url)
        theirs.append(p50)
        rates.append(rate)
    print("| On a URL | Measured | Target | Verdict |\n| --- | ---: | ---: | --- |")
    # Other work on the machine only ever adds time, so each tool's best round is the truest.
    for name, pick in (("best", min), ("median", statistics.median)):
        both = f"{duration(pick(ours))} and {duration(pick(theirs))}"
        print(f"| Our p50 and hey's at {RATE:,}/s, {name} of {ROUNDS} rounds | {both} | | |")
        time_row("Their difference", abs(pick(ours) - pick(theirs)), 0, 0.5e-3)
    # hey times a request from when it was sent, so a busy machine costs it less than it costs us.
    print(f"| Our uncorrected p50, median | {duration(statistics.median(uncorrected))} | | |")
    reached = statistics.median(rates)
    row("The rate that hey reached", f"{reached:,.0f}/s", "within 10%", reached > 0.9 * RATE)

    peak = await asyncrt.benchmark(url, rate=RATE, duration=2, find_peak=True, budget="p50=5ms")
    print(f"| Highest rate kept up, with a p50 under 5 ms | {peak.peak or 0:,.0f}/s | | |")
    before = time.process_time()
    closed = await asyncrt.benchmark(url, concurrency=32, requests=20_000, warmup=0)
    cost = (time.process_time() - before) / closed.requests["completed"]
    print(f"| Our CPU time for a request, with 32 clients | {duration(cost)} | | |")


if __name__ == "__main__":
    if shutil.which("hey") is None:
        sys.exit("this needs hey, the HTTP load generator, on the path")
    with server() as address:
        run_loop(main(address))
