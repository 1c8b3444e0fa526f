"""Starts a launch's processes from one that has imported the libraries already.

Importing torch and transformers takes longer than all that most launches do. So a process with
START_WARM set hands its command, environment and streams to this server, which forks. It stays
as a stand-in: it passes signals on, ends as the fork ends, and takes the fork with it if killed.
Launchers start as usual, and so does any process whose HF_ variables differ from the server's.
"""

import json
import os
import select
import signal
import socket
import sys

SERVER, WANTED = "WARM_SERVER", "START_WARM"
LIBRARIES = [
    "accelerate",
    "matplotlib.figure",
    "rouge_score.rouge_scorer",
    "torch.distributed.fsdp",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.bart.modeling_bart",
    "transformers.models.t5.modeling_t5",
]
SIGNALS = [signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1]


def read_at_import(environment):
    return {name: value for name, value in environment.items() if name.startswith("HF_")}


def hand_over():
    """Have the server run this process's command. Returns only if it is not to."""
    command = sys.orig_argv[1 + (sys.orig_argv[1:2] == ["-u"]) :]
    is_ours = command[:2] == ["-m", "summarize"] or "".join(command[:1]).endswith(".py")
    if not (is_ours and os.getenv(WANTED) and os.getenv(SERVER)):
        return
    job = {
        "command": command,
        "environment": dict(os.environ),
        "folder": os.getcwd(),  # noqa: PTH109
        "parent": os.getppid(),
        "ignored": [n for n in SIGNALS if signal.getsignal(n) == signal.SIG_IGN],
    }
    with socket.socket(socket.AF_UNIX) as server, server.makefile("rw") as talk:
        server.connect(os.environ[SERVER])
        socket.send_fds(server, [b"."], [0, 1, 2])
        print(json.dumps(job), file=talk, flush=True)
        if not (fork := int(talk.readline())):
            return
        for number in set(SIGNALS) - set(job["ignored"]):
            signal.signal(number, lambda number, _: os.kill(fork, number))
        status = int(talk.readline())
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def serve(listener):
    """Fork for each caller. Returns in the fork, with its job and its streams."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        caller, _ = listener.accept()
        for name in LIBRARIES:  # Only now, since many test runs launch nothing.
            __import__(name)
        if os.fork() == 0:
            break
        caller.close()
    listener.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams, talk = socket.recv_fds(caller, 1, 3)[1], caller.makefile("rw")
    job = json.loads(talk.readline())
    if read_at_import(job["environment"]) != read_at_import(os.environ):
        print(0, file=talk, flush=True)
        os._exit(0)
    if (fork := os.fork()) == 0:
        talk.close(), caller.close()
        return job, streams
    try:
        for stream in streams:
            os.close(stream)
        print(fork, file=talk, flush=True)
        while not (ended := os.waitpid(fork, os.WNOHANG))[0]:
            if select.select([caller], [], [], 0.05)[0]:  # The stand-in has been killed.
                os.kill(fork, signal.SIGKILL)
                os._exit(0)
        print(os.waitstatus_to_exitcode(ended[1]), file=talk, flush=True)
    finally:
        os._exit(0)


def become(job, streams):
    """Run the job as Python would have."""
    import runpy

    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    for number in job["ignored"]:
        signal.signal(number, signal.SIG_IGN)
    os.environ.clear()
    os.environ.update(job["environment"])
    os.chdir(job["folder"])
    os.getppid = lambda: job["parent"]  # A process looks there for its launcher.
    is_module = job["command"][0] == "-m"
    sys.argv = job["command"][is_module:]
    sys.path[0] = job["folder"] if is_module else os.path.dirname(sys.argv[0])  # noqa: PTH120
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may be under nohup.
    become(*serve(socket.socket(fileno=int(sys.argv[1]))))
