"""Measures `rptq serve`: throughput beside `rptq bench`, and memory over many requests."""

import argparse
import http.client
import json
import random
import re
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from engine_rptq import RPTQ
from install import run

CLIENTS = 16
TOKENS = 128
KINDS: dict[str, dict[str, object]] = {
    "greedy": {"temperature": 0},
    "greedy, streamed": {"temperature": 0, "stream": True},
    "sampled, streamed": {"temperature": 1, "top_p": 0.95, "stream": True},
}


def complete(port: int, **options: object) -> int:
    """Returns the tokens written. The client is a light one, since it shares the server's CPUs."""
    body = {"model": "model", "stream_options": {"include_usage": True}, **options}
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(
            "POST", "/v1/completions", json.dumps(body), {"Content-Type": "application/json"}
        )
        return int(re.findall(rb'"completion_tokens": ?(\d+)', connection.getresponse().read())[0])


def measure_throughput(port: int, options: dict[str, object], requests: int = 4) -> float:
    """Each client sends requests in turn, with a prompt of one token as in `rptq bench`."""

    def work(client: int) -> int:
        prompts = ([1000 + client * requests + index] for index in range(requests))
        return sum(complete(port, prompt=each, max_tokens=TOKENS, **options) for each in prompts)

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(work, range(CLIENTS))) / (time.perf_counter() - start)


def watch_memory(port: int, process: int, requests: int) -> None:
    def work(seed: int) -> int:
        draw = random.Random(seed)
        prompt = draw.choices(range(1000), k=draw.randint(1, 80))
        scores = {"echo": True, "logprobs": 2} if seed % 10 == 0 else {}
        return complete(
            port, prompt=prompt, max_tokens=draw.randint(1, 24), stream=seed % 2 == 0, **scores
        )

    stage = requests // 8
    with ThreadPoolExecutor(CLIENTS) as pool:
        for done in range(0, requests, stage):
            sum(pool.map(work, range(done, done + stage)))
            kilobytes = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
            print(f"resident after {done + stage} requests: {int(kilobytes[0]) * 1024e-6:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="OUT")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--requests", type=int, default=2000, help="for the memory")
    args = parser.parse_args()

    command: list[str | Path] = [RPTQ, "serve", args.model, "--name", "model", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            port = int(re.findall(r":(\d+)/v1", server.stderr.readline())[0])
            rates: dict[str, list[float]] = {name: [] for name in ("rptq bench", *KINDS)}
            for _ in range(args.rounds):
                load = ["--prompt=0", f"--generate={TOKENS}", f"--batch={CLIENTS}", "--json"]
                rates["rptq bench"].append(
                    json.loads(run(RPTQ, "bench", args.model, *load))["decode_tokens_per_second"]
                )
                for name, options in KINDS.items():
                    rates[name].append(measure_throughput(port, options))
            for name, each in rates.items():
                share = statistics.median(
                    a / b for a, b in zip(each, rates["rptq bench"], strict=True)
                )
                print(f"{name}: {statistics.median(each):,.0f} tokens a second, {share:.0%}")
            if args.requests:
                watch_memory(port, server.pid, args.requests)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
