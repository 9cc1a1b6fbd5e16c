"""Read the manual's code blocks, and carry them out as a reader would."""

import multiprocessing
import os
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from markdown_it import MarkdownIt

from support import chromium, server

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}

_ADDRESS = "http://127.0.0.1:8000"
_STRICT_CURL = 'curl() { command curl --fail --show-error --silent --noproxy "*" "$@"; }\n'

# Each command has a process of its own, forked from one that has done the slow imports.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["open_clip", "torch._dynamo", "crosslens.training.srcl"])


def examples(markdown):
    """A language and a text for each code block, and for each command of a shell's block."""
    for token in MarkdownIt().parse(markdown):
        if token.type in ("fence", "code_block"):
            language = token.info or _language_of(token.content)
            parts = _commands(token.content) if language == "sh" else [token.content]
            yield from ((language, part.strip()) for part in parts)


def _language_of(indented):
    if indented.startswith(("from ", "import ")):
        return "python"
    return "url" if indented.startswith("http://") else "sh"


def _commands(script):
    command = ""
    for line in script.splitlines(keepends=True):
        command += line
        with suppress(ValueError):  # A quotation goes on in the next line.
            words = shlex.split(command, comments=True)
            if not line.endswith("\\\n"):
                if words:
                    yield command
                command = ""
    if command:
        yield command


class Reader:
    """Works in the current folder. A server that an example starts runs until `stack` closes."""

    def __init__(self, stack):
        self._stack, self._address = stack, None
        self.printed = ""

    def follow(self, steps):
        for how, run in groupby(steps, self._how):
            texts = [self._local(text) for _, text in run]
            # One shell takes commands in a row, since they share its variables.
            for text in ["\n".join(texts)] if how == self._shell else texts:
                how(text)

    def _how(self, step):
        language, text = step
        if language != "sh":
            return {"python": self._python, "url": self._browse}[language]
        return self._crosslens if text.startswith("crosslens ") else self._shell

    def _local(self, text):
        """No example may reach any server but the one that its page started."""
        addresses = set(re.findall(r"\w+://[\w.:-]+", re.sub(r"\s#.*", "", text)))
        assert addresses <= ({_ADDRESS} if self._address else set()), text
        return text.replace(_ADDRESS, self._address or _ADDRESS)

    def _crosslens(self, command):
        words = shlex.split(command, comments=True)
        if words[1] == "serve":
            client = self._stack.enter_context(server(*words[2:]))
            self._address = f"http://127.0.0.1:{client.base_url.port}"
        else:
            self._forked(command, words)

    def _python(self, source):
        self._forked(source, None)

    def _forked(self, text, words):
        log = Path("printed.log").absolute()
        process = _PROCESSES.Process(target=_run, args=(text, words, dict(os.environ), log))
        process.start()
        process.join()
        self._ended(text, process.exitcode, log.read_text())

    def _shell(self, script):
        command = ["sh", "-ec", _STRICT_CURL + script]
        run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self._ended(script, run.returncode, run.stdout)

    def _ended(self, text, status, printed):
        assert status == 0 and "Traceback" not in printed, f"{text}\n{printed}"
        self.printed += printed

    def _browse(self, url):
        with chromium() as browser:
            page = browser.new_page()
            page.goto(url)
            page.locator("#results img").first.wait_for()


def _run(text, words, environment, log):
    os.environ.clear()
    os.environ.update(environment)
    with log.open("w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    if words:
        sys.argv = words
        runpy.run_module("crosslens", run_name="__main__")
    else:
        exec(text, {})
