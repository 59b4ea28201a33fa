"""Real commits, written again in each way that models write edits: is the result the commit's own files?

python -m benchmarks.edit_forms COUNT REPO...
"""

import sys
from collections import Counter, defaultdict
from itertools import islice

import git

from pitbird.tasks_lib.grading.applying import BadPatchError, applied
from pitbird.tasks_lib.grading.paths import CODE, is_test
from pitbird.tasks_lib.model import CommitCase, Reply
from pitbird.tasks_lib.system.workspace import workspace
from tests.edit_forms import WAYS


def changes(repo):
    """Each commit's edits to between one and four source files."""
    for commit in repo.iter_commits(no_merges=True, min_parents=1):
        edits = [e for e in commit.parents[0].diff(commit).iter_change_type("M") if e.a_path == e.b_path]
        edits = [edit for edit in edits if CODE.search(edit.a_path) and not is_test(edit.a_path)]
        files = {e.a_path: [b.data_stream.read().decode(errors="replace") for b in (e.a_blob, e.b_blob)] for e in edits}
        plain = all(text.endswith("\n") and not {"\r", "\ufffd"} & set(text) for two in files.values() for text in two)
        if 1 <= len(files) <= 4 and plain and all(before != after for before, after in files.values()):
            yield commit, files


def outcome(space, case, reply, files):
    try:
        tree, _ = applied(space, case, Reply(reply))
    except BadPatchError:
        return "refused"
    changed = {path: after for path, (_, after) in space.changes(case.start, tree).items()}
    if changed.keys() != files.keys() or None in changed.values():
        return "DIFFERENT"
    texts = zip(space.blobs(changed[path].sha for path in files), files.values(), strict=True)
    pairs = [(ours.decode(), theirs) for ours, (_, theirs) in texts]
    if all(ours == theirs for ours, theirs in pairs):
        return "the same"
    solid = [[[line for line in text.split("\n") if line.strip()] for text in pair] for pair in pairs]
    return "but for blank lines" if all(ours == theirs for ours, theirs in solid) else "DIFFERENT"


def main(count, *paths):
    found = defaultdict(Counter)
    for repo in map(git.Repo, paths):
        objects = f"{repo.common_dir}/objects"
        for commit, files in islice(changes(repo), int(count)):
            start = commit.parents[0].tree.hexsha
            case = CommitCase("c", (), instruction="", objects=objects, start=start, files=tuple(files), repo="")
            with workspace(start, objects) as space:
                for way, write in WAYS.items():
                    found[way][result := outcome(space, case, write(files), files)] += 1
                    if result == "DIFFERENT":
                        print(f"{commit.hexsha[:10]} of {repo.common_dir} differs with {way}")
    for way, counts in found.items():
        print(f"{way}: {dict(counts.most_common())}")


if __name__ == "__main__":
    main(*sys.argv[1:])
