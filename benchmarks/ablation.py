"""Counts the prose-only instructions accepted with each proposer left out, and with each language model.

    python benchmarks/ablation.py [TARGET] [--families N] [--model NAME]...

It takes a seeded sample of families that have no pseudocode, with up to three members of each. Times are processor
seconds of one process and its children. A model's time counts in every row that uses its answers, without loading.
"""

import argparse
import os
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from isamine import agent
from isamine.corpora.target import load
from isamine.ingest.manual import ingest
from isamine.knowledge.entries import Findings
from isamine.knowledge.store import Store
from isamine.progress import silent
from isamine.synthesis.case import Case
from isamine.synthesis.rounds import Rounds
from isamine.synthesis.schedule import Effort, Schedule
from isamine.verify import devices, routes

WITH_NO_MODEL = [(), ("analogy",), ("search",), ("idioms",)]
WITH_A_MODEL = [(), ("search",), ("idioms",)]


def seconds():
    return sum(os.times()[:4])


class Metered:
    """A local model that answers each question once, and charges its cost each time."""

    def __init__(self, name):
        from isamine.synthesis.decoding import Decoder

        self.name, self.decoder, self.known, self.owed = name, Decoder(name), {}, 0.0

    def answer(self, questions):
        self.owed += sum(self.known[each][1] for each in questions if each in self.known)
        if new := [each for each in questions if each not in self.known]:
            start = time.process_time()
            answers = dict(self.decoder.answers(new))
            cost = (time.process_time() - start) / len(new)
            self.known |= {question: (answers[number], cost) for number, question in enumerate(new)}
        return [self.known[each][0] for each in questions]


def sample(target, device, count, out):
    ingest(agent.default_manuals(target, silent), out)
    with Store.open(out) as store:
        entries, vectors, names = store.entries(), store.vectors(), store.names()
    prose = {name: entries[numbers[0]] for name, numbers in names.items() if not entries[numbers[0]].pseudocode}
    prose = {n: e for n, e in prose.items() if not any("*" in p.type for d in e.declarations for p in d.parameters)}
    families = {}
    for each in routes.reach(routes.Request(prose, Findings(), target, device, silent)):
        if not each.obstacle:
            families.setdefault(Case(each).family, []).append(each)
    chosen = random.Random(0).sample(sorted(families), min(count, len(families)))
    return [each for family in chosen for each in families[family][:3]], {n: vectors[names[n][0]] for n in prose}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", default="x86")
    parser.add_argument("--families", type=int, default=24)
    parser.add_argument("--model", action="append", default=[])
    options = parser.parse_args()
    os.environ.update(LOKY_MAX_CPU_COUNT="1", OMP_NUM_THREADS="1")
    target = load(options.target)
    device = devices.connect(target)
    with TemporaryDirectory() as scratch:
        instructions, vectors = sample(target, device, options.families, Path(scratch))
        print(f"{len(instructions)} instructions of {target.name} on {device.name}\n")
        print("| model | left out | accepted | by the model | seconds |\n| --- | --- | --- | --- | --- |")
        for name in ["none", *options.model]:
            model = name if name == "none" else Metered(name)
            for without in WITH_NO_MODEL if name == "none" else WITH_A_MODEL:
                rounds, start = Rounds(vectors, silent), seconds()
                rounds.open(instructions, device, 0)
                Schedule(Path(scratch), model, Effort(without=without, endpoint="")).settle(rounds)
                origins = [case.origin for case in rounds.cases.values() if case.chosen]
                spent = seconds() - start + getattr(model, "owed", 0)
                row = name, ", ".join(without) or "nothing", len(origins), origins.count("llm"), f"{spent:.0f}"
                print("|", " | ".join(map(str, row)), "|", flush=True)
                if name != "none":
                    model.owed = 0.0


if __name__ == "__main__":
    main()
