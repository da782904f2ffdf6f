"""The peers' ways to the same output: near_peers.py PEER CORPUS [QUESTIONS]

datasketch and rensa print the records of JSON Lines that are not near-duplicates at 0.8. `set`
prints those that share a 13-gram with the questions. dolma writes each record's overlap beside it.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from near_texts import ngrams


def print_if(path: str, is_wanted: Callable[[str, str], bool]) -> None:
    with open(path) as lines:
        for line in lines:
            record = json.loads(line)
            if is_wanted(record["id"], record["text"]):
                sys.stdout.write(line)


def datasketch(path: str) -> None:
    from datasketch import MinHash, MinHashLSH

    index, empty = MinHashLSH(threshold=0.8, num_perm=128), MinHash(num_perm=128)

    def is_new(key: str, text: str) -> bool:
        signature = empty.copy()
        signature.update_batch([gram.encode() for gram in ngrams(text)])
        if index.query(signature):
            return False
        index.insert(key, signature)
        return True

    print_if(path, is_new)


def rensa(path: str) -> None:
    from rensa import RMinHash, RMinHashDeduplicator

    # Its default bands miss many copies.
    index = RMinHashDeduplicator(threshold=0.8, num_perm=128, use_lsh=True, num_bands=16)

    def is_new(key: str, text: str) -> bool:
        signature = RMinHash(num_perm=128, seed=42)
        signature.update(list(ngrams(text)))
        return bool(index.add(key, signature))

    print_if(path, is_new)


def exact_set(path: str, questions: str) -> None:
    with open(questions) as lines:
        held = {gram for line in lines for gram in ngrams(json.loads(line)["text"], 13)}
    print_if(path, lambda _, text: not held.isdisjoint(ngrams(text, 13)))


def dolma(path: str) -> None:
    """Calls its Rust core alone, which needs none of its dependencies."""
    from importlib.machinery import PathFinder
    from importlib.util import find_spec, module_from_spec

    package = find_spec("dolma")
    folders: Iterable[str] = (package and package.submodule_search_locations) or []
    os.environ["RUST_LOG"] = "warn"
    core = PathFinder.find_spec("dolma", list(folders))
    assert core, "dolma is not installed"
    by_ngram = {"ngram_length": 13, "stride": 0, "overlap_threshold": 0.8}
    paragraphs = {"attribute_name": "seen", "by_ngram": by_ngram, "paragraph_separator": "\0"}
    with tempfile.TemporaryDirectory() as folder:
        documents = Path(folder, "documents", "corpus.jsonl")
        documents.parent.mkdir()
        documents.symlink_to(Path(path).resolve())
        config = {
            "documents": [str(documents)],
            "work_dir": {"input": f"{folder}/in", "output": f"{folder}/out"},
            "dedupe": {"name": "seen", "paragraphs": paragraphs},
            "bloom_filter": {
                "file": f"{folder}/filter",
                "read_only": False,
                "size_in_bytes": 0,
                "estimated_doc_count": Path(path).stat().st_size // 6,
                "desired_false_positive_rate": 1e-6,
            },
            "processes": 1,
        }
        module_from_spec(core).deduper_entrypoint(json.dumps(config))


if __name__ == "__main__":
    peers: dict[str, Callable[..., None]] = {
        "datasketch": datasketch,
        "rensa": rensa,
        "set": exact_set,
        "dolma": dolma,
    }
    peers[sys.argv[1]](*sys.argv[2:])
